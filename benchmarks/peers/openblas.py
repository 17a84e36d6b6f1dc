"""NumPy's OpenBLAS on one thread. It has a process of its own, since it reads its settings once."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_info  # type: ignore[import-untyped]

# At least what a launch of the harness gives a call of any length.
WARM_CALLS = TIMED_CALLS = 3
WARM_NS, TIMED_NS = 20e6, 2e6


@contextmanager
def openblas(m: int, n: int, k: int) -> Iterator[tuple[str, Callable[[int | None], float]]]:
    """Its version and kernel, empty without one, and a function that times SGEMM on a core."""
    # OPENBLAS_CORETYPE and the like would hold it to an older CPU's kernel.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")}
    with subprocess.Popen(
        [sys.executable, "-u", "-m", "benchmarks.peers.openblas", *map(str, (m, n, k))],
        cwd=Path(__file__).parents[2],
        env={**environment, "OPENBLAS_NUM_THREADS": "1"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as peer:
        assert peer.stdout
        answers = peer.stdout

        def call_ns(core: int | None) -> float:
            print("" if core is None else core, file=peer.stdin, flush=True)
            return float(answers.readline())

        yield answers.readline().strip(), call_ns


def _serve(m: int, n: int, k: int) -> None:
    a, b, c = _matrix(m, k, 0), _matrix(k, n, 1), _matrix(m, n, 2)

    def times_ns(calls: int, total_ns: float) -> list[int]:
        times: list[int] = []
        while len(times) < calls or sum(times) < total_ns:
            start = time.perf_counter_ns()
            np.matmul(a, b, out=c)
            times.append(time.perf_counter_ns() - start)
        return times

    found = [each for each in threadpool_info() if each["internal_api"] == "openblas"]
    print(", ".join(f"OpenBLAS {each['version']} ({each['architecture']})" for each in found))
    for line in sys.stdin:
        if line.strip():
            os.sched_setaffinity(0, {int(line)})
        times_ns(WARM_CALLS, WARM_NS)
        print(median(times_ns(TIMED_CALLS, TIMED_NS)))


def _matrix(rows: int, columns: int, seed: int) -> NDArray[np.float32]:
    """Aligned to 64 bytes, as our own buffers are."""
    room = np.random.default_rng(seed).random(rows * columns + 16, np.float32)
    start = -room.ctypes.data % 64 // room.itemsize
    return room[start : start + rows * columns].reshape(rows, columns)


if __name__ == "__main__":
    _serve(*map(int, sys.argv[1:]))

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

# As many as a launch of the harness makes of a call this long.
WARM_CALLS = TIMED_CALLS = 3


@contextmanager
def openblas(size: int) -> Iterator[tuple[str, Callable[[int | None], float]]]:
    """Its version and kernel, empty without one, and a function that times SGEMM on a core."""
    # OPENBLAS_CORETYPE and the like would hold it to an older CPU's kernel.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")}
    with subprocess.Popen(
        [sys.executable, "-u", "-m", "benchmarks.openblas", str(size)],
        cwd=Path(__file__).parent.parent,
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


def _serve(size: int) -> None:
    a, b, c = (_matrix(size, seed) for seed in range(3))
    found = [each for each in threadpool_info() if each["internal_api"] == "openblas"]
    print(", ".join(f"OpenBLAS {each['version']} ({each['architecture']})" for each in found))
    for line in sys.stdin:
        if line.strip():
            os.sched_setaffinity(0, {int(line)})
        times = []
        for _ in range(WARM_CALLS + TIMED_CALLS):
            start = time.perf_counter_ns()
            np.matmul(a, b, out=c)
            times.append(time.perf_counter_ns() - start)
        print(median(times[WARM_CALLS:]))


def _matrix(size: int, seed: int) -> NDArray[np.float32]:
    """Aligned to 64 bytes, as our own buffers are."""
    room = np.random.default_rng(seed).random(size * size + 16, np.float32)
    start = -room.ctypes.data % 64 // room.itemsize
    return room[start : start + size * size].reshape(size, size)


if __name__ == "__main__":
    _serve(int(sys.argv[1]))

"""A pool of eight beside one board, and a thousand devices. All are one sshd on loopback."""

import json
import sys
import time
from collections import Counter
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

import orchestrator
from benchmarks.support.command import ORCH, usage_of
from benchmarks.support.size import sized
from benchmarks.support.targets import Figure, report
from orchestrator.devices.targets import this_machine
from tests.support.ceilings import spare_calibration
from tests.support.kernels import DOUBLE, write_kernel
from tests.support.ssh.sshd import Sshd

BOARDS, CASES, PAIRS = sized((8, 64, 3), tiny=(2, 2, 1))
CALLS_MS, BUDGET = sized(((20, 100), ()), tiny=((1, 2), ("--budget=0.001",)))
DEVICES, OPEN_FILES, MOST_MB = sized(1000, tiny=3), 1024, 500
_SLEEPER = (
    f"#include <unistd.h>\nvoid sleeper(float *a, float *c) {{ usleep(1000 * MS); {DOUBLE} }}\n"
)


class Measured(NamedTuple):
    seconds: float
    megabytes: float
    members: list[str | None]
    """The board that each case ran on."""


def main() -> bool:
    with TemporaryDirectory() as name, Sshd(Path(name, "sshd")) as server:
        folder = Path(name)
        write_kernel(folder, "sleeper", text=_SLEEPER, params={"N": 1000, "MS": CALLS_MS[0]})
        met = report(f"A pool of {BOARDS}", "one board", _pool(folder, server))
        return report(f"{DEVICES:,} devices", "limit", _thousand(folder, server)) and met


def _pool(folder: Path, server: Sshd) -> list[Figure]:
    """Times whole commands in turn, with the builds cached."""
    members = [{"name": f"m{n}", **server.device(f"m{n}", pin=False)} for n in range(BOARDS)]
    labs = {"one": {"pi": server.device("one", pin=False)}, "pool": {"pi": {"pool": members}}}
    facts = this_machine()
    for label in ("pi", *(f"pi/{member['name']}" for member in members)):
        spare_calibration(label, facts)
    sizes = "--param=N=" + ",".join(str(8 * n) for n in range(1, CASES + 1))
    short_ms, long_ms = CALLS_MS
    short, _ = _race(folder, labs, short_ms, PAIRS, sizes)
    long, (earlier, last) = _race(folder, labs, long_ms, 1, sizes)
    stayed = sum(a == b for a, b in zip(earlier.members, last.members, strict=True))
    shares = Counter(last.members).values()
    return [
        short,
        long,
        Figure("cases a board", f"{min(shares)} to {max(shares)}", str(CASES), ""),
        Figure("on the board of the run before", str(stayed), str(CASES), ""),
    ]


def _race(
    folder: Path, labs: dict[str, dict[str, object]], call_ms: int, pairs: int, sizes: str
) -> tuple[Figure, list[Measured]]:
    """Returns the figure and every run of the pool. The first of those only fills the cache."""
    options = (sizes, f"--param=MS={call_ms}", *BUDGET)
    warm_up = _run(folder, labs["pool"], CASES, *options)
    ones, pools = [], []
    for _ in range(pairs):
        ones.append(_run(folder, labs["one"], CASES, *options))
        pools.append(_run(folder, labs["pool"], CASES, *options))
    ratio = median(one.seconds / pool.seconds for one, pool in zip(ones, pools, strict=True))
    times = (f"{median(each.seconds for each in runs):.1f} s" for runs in (pools, ones))
    name = f"{CASES} cases of {call_ms} ms a call"
    return Figure(name, *times, f"{ratio:.1f}×", "at least 6", ratio >= 6), [warm_up, *pools]


def _thousand(folder: Path, server: Sshd) -> list[Figure]:
    devices = {f"d{n}": server.device(f"d{n}", pin=False) for n in range(DEVICES)}
    facts = this_machine()
    for name in devices:
        spare_calibration(name, facts)
    seconds, megabytes, _ = _run(folder, devices, DEVICES, "--budget=0.001")
    is_within = megabytes <= MOST_MB
    return [
        Figure(
            "peak memory",
            f"{megabytes:.0f} MB",
            f"{MOST_MB} MB",
            f"{megabytes / MOST_MB:.2f}",
            "at most 1",
            is_within,
        ),
        Figure(f"measured, with {OPEN_FILES:,} open files", f"all, in {seconds:.0f} s", "", ""),
    ]


def _run(folder: Path, devices: dict[str, object], cases: int, *options: str) -> Measured:
    """Runs the whole command. Its limit on open files is hard, so it cannot raise that."""
    (folder / "lab.yaml").write_text(json.dumps({"devices": devices}))
    limited = ["sh", "-c", f'ulimit -n {OPEN_FILES} && exec "$@"', "sh"]
    command = [*ORCH, "run", "--hosts=lab.yaml", "-k", "./sleeper", "--variant=opt3_llc3", *options]
    start = time.monotonic()
    usage = usage_of([*limited, *command], cwd=folder)
    seconds = time.monotonic() - start
    rows = orchestrator.load(results=folder / "results").rows
    if [row.status for row in rows].count("ok") != cases:
        raise RuntimeError(f"It did not finish: {Counter(row.message for row in rows)}")
    return Measured(seconds, usage.megabytes, [row.member for row in rows])


if __name__ == "__main__":
    sys.exit(0 if main() else 1)

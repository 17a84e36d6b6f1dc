"""A pool of eight beside one board, and a thousand devices. All are one sshd on loopback."""

import json
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.targets import Figure, report
from orchestrator.devices.targets import this_machine
from orchestrator.results.store.runs import list_runs, read_run
from tests.support.ceilings import spare_calibration
from tests.support.command import ORCH
from tests.support.kernels import DOUBLE, write_kernel
from tests.support.ssh.sshd import Sshd

BOARDS, CASES, PAIRS = 8, 64, 3
DEVICES, OPEN_FILES, MOST_MB = 1000, 1024, 500
_SLEEPER = (
    f"#include <unistd.h>\nvoid sleeper(float *a, float *c) {{ usleep(1000 * MS); {DOUBLE} }}\n"
)


def main() -> bool:
    with TemporaryDirectory() as name, Sshd(Path(name, "sshd")) as server:
        folder = Path(name)
        write_kernel(folder, "sleeper", text=_SLEEPER, params={"N": 1000, "MS": 20})
        met = report(f"A pool of {BOARDS}", "one board", _pool(folder, server))
        return report(f"{DEVICES:,} devices", "limit", _thousand(folder, server)) and met


def _pool(folder: Path, server: Sshd) -> list[Figure]:
    """Whole commands in turn, with the builds cached."""
    members = [{"name": f"m{n}", **server.device(f"m{n}", pin=False)} for n in range(BOARDS)]
    labs = {"one": {"pi": server.device("one", pin=False)}, "pool": {"pi": {"pool": members}}}
    facts = this_machine()
    for label in ("pi", *(f"pi/{member['name']}" for member in members)):
        spare_calibration(label, facts)
    sizes = "--param=N=" + ",".join(str(8 * n) for n in range(1, CASES + 1))
    figures = [
        _race(folder, labs, f"{CASES} cases of 20 ms a call", PAIRS, sizes),
        _race(folder, labs, f"{CASES} cases of 100 ms a call", 1, sizes, "--param=MS=100"),
    ]
    earlier, last = (read_run(path).results for path in list_runs(folder / "results")[-3::2])
    stayed = sum(a.member == b.member for a, b in zip(earlier, last, strict=True))
    shares = Counter(each.member for each in last).values()
    return [
        *figures,
        Figure("cases a board", f"{min(shares)} to {max(shares)}", str(CASES), ""),
        Figure("on the board of the run before", str(stayed), str(CASES), ""),
    ]


def _race(
    folder: Path, labs: dict[str, dict[str, object]], name: str, count: int, *options: str
) -> Figure:
    _run(folder, labs["pool"], CASES, *options)
    pairs = [[_run(folder, lab, CASES, *options)[0] for lab in labs.values()] for _ in range(count)]
    ratio = median(one_s / pool_s for one_s, pool_s in pairs)
    one_s, pool_s = map(median, zip(*pairs, strict=True))
    times = f"{pool_s:.1f} s", f"{one_s:.1f} s"
    return Figure(name, *times, f"{ratio:.1f}×", "at least 6", ratio >= 6)


def _thousand(folder: Path, server: Sshd) -> list[Figure]:
    devices = {f"d{n}": server.device(f"d{n}", pin=False) for n in range(DEVICES)}
    facts = this_machine()
    for name in devices:
        spare_calibration(name, facts)
    seconds, megabytes = _run(folder, devices, DEVICES, "--budget=0.001")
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


def _run(
    folder: Path, devices: dict[str, object], cases: int, *options: str
) -> tuple[float, float]:
    """Its seconds and peak megabytes. The limit on open files is hard, so it cannot be raised."""
    (folder / "lab.yaml").write_text(json.dumps({"devices": devices}))
    limited = ["sh", "-c", f'ulimit -n {OPEN_FILES} && exec "$@"', "sh"]
    meter = [sys.executable, "-S", "-P", str(Path(__file__).with_name("fleet") / "usage.py")]
    command = [*ORCH, "run", "--hosts=lab.yaml", "-k", "./sleeper", "--variant=opt3_llc3", *options]
    start = time.monotonic()
    done = subprocess.run([*meter, *limited, *command], cwd=folder, capture_output=True, text=True)
    seconds = time.monotonic() - start
    results = read_run(list_runs(folder / "results")[-1]).results
    if done.returncode or len(results) != cases:
        raise RuntimeError(f"It did not finish: {Counter(each.message for each in results)}")
    return seconds, float(done.stdout.split()[1])


if __name__ == "__main__":
    sys.exit(0 if main() else 1)

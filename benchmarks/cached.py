"""What it costs to verify the cache and the uploads: a cached `orch run`, against the release's."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.targets import Figure, report
from orchestrator.results.statistics import median_interval, ratio_interval
from orchestrator.system.files import tools_dir

RELEASE = "c8b1503"
MOST = 1.15
ROUNDS = 15
REPOSITORY = Path(__file__).parents[1]
# With the least sampling, little but orch's own work is left.
RUNS = {
    "vec_add": [],
    "vec_add, least sampling": ["--budget", "0.001"],
    "C with headers, least sampling": ["--budget", "0.001", "-k", "{kernels}/headers"],
}


def seconds(tree: Path, home: Path, options: list[str]) -> float:
    """Both sides run in this Python, each with its own cache, uploads and results."""
    home.mkdir(exist_ok=True)
    own = {
        "PYTHONPATH": str(tree),
        "ORCH_CACHE_DIR": str(home / "cache"),
        "ORCH_WORKDIR": str(home / "uploads"),
        "ORCH_TOOLS_DIR": str(tools_dir()),
        "ORCH_CALIBRATION": "quick",
    }
    words = [word.format(kernels=REPOSITORY / "benchmarks" / "kernels") for word in options]
    command = [sys.executable, "-m", "orchestrator", "run", *words]
    began = time.perf_counter()
    done = subprocess.run(command, cwd=home, env=os.environ | own, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"orch run failed in {tree}:\n{done.stdout}{done.stderr}")
    return time.perf_counter() - began


def figure(name: str, sides: list[tuple[Path, Path]]) -> Figure:
    times: dict[tuple[Path, Path], list[float]] = {side: [] for side in sides}
    for side in sides:
        seconds(*side, RUNS[name])
    for number in range(ROUNDS):
        for side in sides[:: -1 if number % 2 else 1]:
            times[side].append(seconds(*side, RUNS[name]))
    ours, theirs = (f"{median_interval(each).value:.2f} s" for each in times.values())
    ratio = ratio_interval(zip(*times.values(), strict=True))
    shown = f"{ratio.value:.2f} ({ratio.low:.2f} to {ratio.high:.2f})"
    return Figure(name, ours, theirs, shown, f"≤ {MOST}", ratio.value <= MOST)


def main() -> int:
    archive = subprocess.run(["git", "archive", RELEASE], cwd=REPOSITORY, capture_output=True)
    if archive.returncode:
        sys.exit(f"This needs the commit {RELEASE}. In a shallow clone, run: git fetch --unshallow")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (released := folder / "released").mkdir()
        subprocess.run(["tar", "-xf", "-"], cwd=released, input=archive.stdout, check=True)
        sides = [(REPOSITORY, folder / "now"), (released, folder / "then")]
        figures = [figure(each, sides) for each in RUNS]
    return not report(f"A cached orch run, median of {ROUNDS} interleaved", RELEASE, figures)


if __name__ == "__main__":
    sys.exit(main())

"""A suite of 150 kernels beside one of 15, each built from nothing, and then again."""

import os
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import orchestrator
from benchmarks.support.size import sized
from benchmarks.support.targets import Figure, report, zero_count
from orchestrator.system.files import tools_dir
from orchestrator.toolchain.cache import steps_built
from tests.support.kernels import write_kernel

SMALL, LARGE, BUDGET_S = sized((15, 150, 0.05), tiny=(1, 2, 0.001))
VARIANTS = sized(("opt0_llc0", "opt0_llc3", "opt3_llc0", "opt3_llc3"), tiny=("opt3_llc3",))


def main() -> bool:
    with TemporaryDirectory() as name:
        folder = Path(name)
        os.environ |= {"ORCH_TOOLS_DIR": str(tools_dir()), "ORCH_CACHE_DIR": str(folder / "cache")}
        # The harness and the ceilings are made once, and would flatter the ratio.
        _run(_suite(folder, range(1)))
        small = _suite(folder, range(1, 1 + SMALL))
        large = _suite(folder, range(100, 100 + LARGE))
        (small_s, _), (large_s, steps) = _run(small), _run(large)
        (small_again_s, _), (large_again_s, steps_again) = _run(small), _run(large)
    figures = [
        _times("built from nothing", large_s, small_s),
        _times("a second run", large_again_s, small_again_s),
        zero_count("build steps of the second run", steps_again, f"of {steps:,}"),
    ]
    return report(f"{LARGE} kernels in four variants", f"{SMALL} kernels", figures)


def _suite(parent: Path, numbers: range) -> Path:
    """No two kernels share a source, a reference or an executable."""
    folder = parent / f"suite{numbers.start}"
    for number in numbers:
        body = f"for (long i = 0; i < N; i++) c[i] = {number + 2} * a[i];"
        reference = f'def reference(a):\n    return {{"c": {number + 2} * a}}\n'
        write_kernel(folder, f"scale{number}", body, reference=reference)
    return folder


def _run(suite: Path) -> tuple[float, int]:
    """Returns the seconds of a run, with those of printing its table, and its build steps."""
    start, steps = time.perf_counter(), steps_built()
    run = orchestrator.run(
        kernels=suite, variants=VARIANTS, budget=BUDGET_S, results=suite / ".results"
    )
    table = repr(run)
    if run.exit_status:
        raise RuntimeError(table)
    return time.perf_counter() - start, steps_built() - steps


def _times(name: str, large_s: float, small_s: float) -> Figure:
    ratio = large_s / small_s
    return Figure(
        name, f"{large_s:.0f} s", f"{small_s:.1f} s", f"{ratio:.1f}×", "at most 12", ratio <= 12
    )


if __name__ == "__main__":
    sys.exit(0 if main() else 1)

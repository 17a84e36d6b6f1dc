"""What a parallel region and a barrier cost under orch, beside a plain build with that runtime."""

import subprocess
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.peers.openmp import link_plainly, printed_ns
from benchmarks.support.local import LocalBench, times_ns
from benchmarks.support.size import sized
from benchmarks.support.targets import Figure, ratio_with_interval, report
from orchestrator.kinds.benchmark import Built
from orchestrator.results.statistics import ratio_interval
from orchestrator.schema.request import Request

TURNS = sized(100, tiny=1)
REPEATS = 100
"""Of the construct, in one call."""
CONSTRUCTS = {
    "A parallel region": {"REGIONS": REPEATS, "BARRIERS": 0},
    "A barrier": {"REGIONS": 1, "BARRIERS": REPEATS},
}
_KERNEL = Path(__file__).parents[1] / "kernels" / "openmp"
_DRIVER = Path(__file__).parents[1] / "peers" / "overhead_driver.c"


def main() -> bool:
    bench, figures = LocalBench(), []
    compilers = {"clang_O3": bench.llvms[0].tool("clang"), "gcc": Path("gcc")}
    for variant, compiler in compilers.items():
        for construct, params in CONSTRUCTS.items():
            sweeps = {name: (value,) for name, value in params.items()}
            request = Request(
                kernels=(str(_KERNEL),), variants=(variant,), params=sweeps, threads=(2,)
            )
            ((built,),) = bench.build(request)
            title = f"{construct}; {built.build.libraries[0].label}"
            with TemporaryDirectory() as folder:
                peer = _plain_build(compiler, built, Path(folder))
                figures.append(_figure(title, bench, built, peer))
    return report(f"OpenMP on two threads, on {bench.facts.cpu_name}", "plain build", figures)


def _plain_build(compiler: Path, built: Built, folder: Path) -> Path:
    macros = [f"-D{name}={value}" for name, value in built.recipe.benchmark.params.items()]
    command = [str(compiler), "-O3", "-fopenmp", "-fPIE", *macros, "-c", str(_KERNEL / "openmp.c")]
    subprocess.run(command, cwd=folder, check=True)
    return link_plainly([_DRIVER, folder / "openmp.o"], built, folder)


def _figure(title: str, bench: LocalBench, built: Built, peer: Path) -> Figure:
    pairs = []
    for _ in range(TURNS):
        (result,) = bench.measure([[built]], rounds=1)
        ours_ns = median(times_ns(result.outcomes[0]))
        pairs.append((ours_ns, printed_ns(peer, bench.facts.like_cores[:2])))
    ratio = ratio_interval(pairs)
    each = (f"{median(side) / REPEATS:.0f} ns" for side in zip(*pairs, strict=True))
    shown = ratio_with_interval(ratio)
    return Figure(title, *each, shown, "0.90 to 1.10", abs(ratio.value - 1) <= 0.10)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)

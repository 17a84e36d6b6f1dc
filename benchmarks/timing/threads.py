"""Scaling on two threads, beside the same object under a plain driver with libomp or libgomp."""

import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.peers.openmp import link_plainly, printed_ns
from benchmarks.support.local import LocalBench
from benchmarks.support.size import sized
from benchmarks.support.targets import Figure, ratio_with_interval, report
from orchestrator.kinds.benchmark import Built
from orchestrator.results.statistics import paired_ratio, ratio_interval
from orchestrator.schema.request import Request

SIZE, TURNS, ROUNDS = sized((256, 200, 3), tiny=(64, 2, 1))
_DRIVER = Path(__file__).parents[1] / "peers" / "openmp_driver.c"


def main() -> bool:
    bench = LocalBench()
    titles = {"opt3_llc3": "LLVM's code; libomp", "gcc": "gcc's code; libgomp"}
    with TemporaryDirectory() as name:
        folder, figures = Path(name), []
        (folder / "lab.yaml").write_text(
            "devices: {a: {transport: local}}\nvariants: {gcc: {cc: gcc}}"
        )
        for variant, title in titles.items():
            request = Request(
                hosts=str(folder / "lab.yaml"),
                kernels=("matmul_threads",),
                variants=(variant,),
                params=dict.fromkeys("MNK", (SIZE,)),
                threads=(1, 2),
            )
            (one,), (two,) = bench.build(request)
            peer = link_plainly([f"-DSIZE={SIZE}", _DRIVER, two.stages[".o"]], two, folder)
            figures.append(_figure(title, bench, one, two, peer))
    return report(f"Two threads over one, on {bench.facts.cpu_name}", "plain driver", figures)


def _figure(title: str, bench: LocalBench, one: Built, two: Built, peer: Path) -> Figure:
    pairs = []
    for _ in range(TURNS):
        (result,) = bench.measure([[one, two]], ROUNDS)
        ours = paired_ratio(*(outcome.launches for outcome in result.outcomes))
        cores = bench.facts.like_cores
        pairs.append((ours.value, printed_ns(peer, cores[:1]) / printed_ns(peer, cores[:2])))
    ratio = ratio_interval(pairs)
    scalings = (f"{median(side):.2f}×" for side in zip(*pairs, strict=True))
    shown = ratio_with_interval(ratio)
    return Figure(title, *scalings, shown, "0.95 to 1.05", abs(ratio.value - 1) <= 0.05)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)

"""The tuned matmul beside one-thread OpenBLAS, and the tiled one beside the plain one.

The two sides of a ratio take turns on one core, and the ratio is the median of those of the
turns, so a slow spell of the machine falls on both.
"""

import sys
from collections.abc import Sequence
from math import prod
from statistics import median

from benchmarks.peers.openblas import openblas
from benchmarks.support.local import LocalBench, times_ns
from benchmarks.support.size import sized
from benchmarks.support.targets import Figure, report
from orchestrator.display import units
from orchestrator.kinds.benchmark import Built
from orchestrator.results.statistics import ratio_interval
from orchestrator.schema.request import Request

SIZE = sized(512, tiny=64)
TURNS_WITH_OPENBLAS = sized(40, tiny=2)
TURNS_WITH_PLAIN = sized(7, tiny=2)


def main() -> bool:
    bench = LocalBench()
    request = Request(
        kernels=("matmul", "matmul_tiled", "matmul_tuned"),
        variants=("opt3_llc3",),
        params=dict.fromkeys("MNK", (SIZE,)),
    )
    (plain,), (tiled,), (tuned,) = bench.build(request)
    figures = [
        beside_openblas(bench, tuned, "matmul_tuned", 0.75),
        _beside_plain(bench, tiled, plain),
    ]
    return report(f"FP32 matmul at {SIZE}³ on {bench.facts.cpu_name}", "peer", figures)


def beside_openblas(bench: LocalBench, tuned: Built, title: str, target: float) -> Figure:
    ours, peer, shape = [], [], [tuned.recipe.benchmark.params[name] for name in "MNK"]
    with openblas(*shape) as (name, call_ns):
        if not name:
            raise RuntimeError("This NumPy has no OpenBLAS to compare with.")
        for _ in range(TURNS_WITH_OPENBLAS):
            (result,) = bench.measure([[tuned]], rounds=1)
            peer.append(call_ns(result.core))
            ours.append(times_ns(result.outcomes[0])[0])
    return _figure(f"{title}, {name}", ours, peer, target, prod(shape))


def _beside_plain(bench: LocalBench, tiled: Built, plain: Built) -> Figure:
    (result,) = bench.measure([[tiled, plain]], rounds=TURNS_WITH_PLAIN)
    ours, peer = map(times_ns, result.outcomes)
    return _figure("matmul_tiled, matmul", ours, peer, 5, SIZE**3)


def _figure(
    name: str, ours: Sequence[float], peer: Sequence[float], target: float, macs: int
) -> Figure:
    speed = ratio_interval(zip(peer, ours, strict=True))
    rates = (units.rate(macs / median(side) * 1e9, "MAC") for side in (ours, peer))
    ratio = f"{units.ratio(speed.value)} {units.margin(*speed)}"
    return Figure(name, next(rates), next(rates), ratio, f"≥ {target:g}", speed.value >= target)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)

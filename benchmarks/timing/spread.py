"""How well a speed-up repeats, beside Google Benchmark, and whether its interval holds."""

import sys
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, stdev
from tempfile import TemporaryDirectory

from benchmarks.peers.google_benchmark import DEFAULTS, build_peer, run_peer
from benchmarks.support.local import LocalBench
from benchmarks.support.neighbours import FITFUL, neighbours
from benchmarks.support.size import sized
from benchmarks.support.targets import Figure, report
from orchestrator.devices.jobs import Sampling
from orchestrator.kinds.benchmark import Built
from orchestrator.results.statistics import paired_launches, ratio_interval
from orchestrator.schema.request import Request

VARIANTS = ("opt0_llc0", "opt3_llc3")
REPEATS = sized(50, tiny=2)
SAMPLING = sized(Sampling(), tiny=Sampling(budget_s=0.005))
LEAST_HELD = 0.9


@dataclass(frozen=True)
class Repeat:
    pairs_ns: list[tuple[float, float]]
    seconds: float
    peer_speedup: float
    peer_seconds: float


def main() -> bool:
    bench = LocalBench()
    (builds,) = bench.build(Request(kernels=("vec_add",), variants=VARIANTS))
    with TemporaryDirectory() as folder:
        peers = [
            build_peer(built, bench.target, Path(folder, variant))
            for variant, built in zip(VARIANTS, builds, strict=True)
        ]
        quiet = [_repeat(bench, builds, peers) for _ in range(REPEATS)]
        with neighbours(FITFUL):
            busy = [_repeat(bench, builds, peers) for _ in range(REPEATS)]
    long_run = ratio_interval(pair for each in quiet for pair in each.pairs_ns).value
    figures = [*_figures("quiet", quiet, long_run), *_figures("neighbour", busy, long_run)]
    title = f"{REPEATS} repeats of a speed-up of {long_run:.2f}× on {bench.facts.cpu_name}"
    return report(title, "Google Benchmark", figures)


def _repeat(bench: LocalBench, builds: list[Built], peers: list[Path]) -> Repeat:
    """Has each tool measure the speed-up once, with its own defaults."""
    start = time.perf_counter()
    result = bench.measure_speedups(builds, SAMPLING)
    seconds = time.perf_counter() - start
    pairs = paired_launches(*(outcome.launches for outcome in result.outcomes))
    start = time.perf_counter()
    slow, fast = (run_peer(peer, *DEFAULTS)[0] for peer in peers)
    peer_seconds = time.perf_counter() - start
    return Repeat([(a.call_ns, b.call_ns) for a, b in pairs], seconds, slow / fast, peer_seconds)


def _figures(state: str, repeats: list[Repeat], long_run: float) -> list[Figure]:
    estimates = [ratio_interval(each.pairs_ns) for each in repeats]
    both = [each.value for each in estimates], [each.peer_speedup for each in repeats]
    our_cv, peer_cv = (stdev(speedups) / mean(speedups) for speedups in both)
    our_time = mean(each.seconds for each in repeats) / len(VARIANTS)
    peer_time = mean(each.peer_seconds for each in repeats) / len(VARIANTS)
    held = sum(each.low <= long_run <= each.high for each in estimates)
    return [
        Figure(
            f"{state}: coefficient of variation",
            *(f"{our_cv:.2%}", f"{peer_cv:.2%}", f"{our_cv / peer_cv:.3f}×", "≤ 0.25"),
            met=our_cv <= peer_cv / 4,
        ),
        Figure(
            f"{state}: device time a variant",
            *(f"{our_time:.2f} s", f"{peer_time:.2f} s", f"{our_time / peer_time:.2f}×", "≤ 1"),
            met=our_time <= peer_time,
        ),
        Figure(
            f"{state}: intervals that hold it",
            *(f"{held} of {REPEATS}", "", f"{held / REPEATS:.0%}", f"≥ {LEAST_HELD:.0%}"),
            met=held >= LEAST_HELD * REPEATS,
        ),
    ]


if __name__ == "__main__":
    sys.exit(0 if main() else 1)

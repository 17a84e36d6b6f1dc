"""How well a speed-up repeats, beside Google Benchmark, and whether its interval holds."""

import sys
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, stdev
from tempfile import TemporaryDirectory

from benchmarks.google_benchmark import run_peer
from benchmarks.harness import Bench
from benchmarks.neighbours import FITFUL, neighbours
from benchmarks.targets import Figure, report
from orchestrator.devices.jobs import Sampling
from orchestrator.results.statistics import paired_launches, ratio_interval

NAMES = ("opt0_llc0", "opt3_llc3")
REPEATS = 50
LEAST_HELD = 0.9


@dataclass(frozen=True)
class Repeat:
    pairs_ns: list[tuple[float, float]]
    seconds: float
    peer_speedup: float
    peer_seconds: float


def main() -> bool:
    with TemporaryDirectory() as folder:
        bench = Bench(Path(folder))
        quiet = [_repeat(bench) for _ in range(REPEATS)]
        with neighbours(FITFUL):
            busy = [_repeat(bench) for _ in range(REPEATS)]
    long_run = ratio_interval(pair for each in quiet for pair in each.pairs_ns).value
    figures = [*_figures("quiet", quiet, long_run), *_figures("neighbour", busy, long_run)]
    title = f"{REPEATS} repeats of a speed-up of {long_run:.2f}× on {bench.facts.cpu_name}"
    return report(title, "Google Benchmark", figures)


def _repeat(bench: Bench) -> Repeat:
    """Each tool with its own defaults."""
    result, seconds = bench.sample(NAMES, Sampling())
    pairs = paired_launches(*(outcome.launches for outcome in result.outcomes))
    start = time.perf_counter()
    slow, fast = (run_peer(bench.peers[name])[0] for name in NAMES)
    peer_seconds = time.perf_counter() - start
    return Repeat([(a.call_ns, b.call_ns) for a, b in pairs], seconds, slow / fast, peer_seconds)


def _figures(state: str, repeats: list[Repeat], long_run: float) -> list[Figure]:
    estimates = [ratio_interval(each.pairs_ns) for each in repeats]
    both = [each.value for each in estimates], [each.peer_speedup for each in repeats]
    our_cv, peer_cv = (stdev(speedups) / mean(speedups) for speedups in both)
    our_time = mean(each.seconds for each in repeats) / len(NAMES)
    peer_time = mean(each.peer_seconds for each in repeats) / len(NAMES)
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

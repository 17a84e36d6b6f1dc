"""orch's harness beside Google Benchmark, on the same object files."""

import sys
import time
from dataclasses import replace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.google_benchmark import build_peer, run_peer
from benchmarks.local import LocalBench
from benchmarks.targets import Figure, report
from orchestrator.devices.jobs import Sampling, Series, SeriesResult
from orchestrator.display.units import duration
from orchestrator.results.statistics import ratio_interval
from orchestrator.schema.request import Request

FOUR = ("opt0_llc0", "opt0_llc3", "opt3_llc0", "opt3_llc3")
EMPTY = str(Path(__file__).parent / "kernels" / "empty")
ALTERNATIONS = 150
# In alternation both sides sample briefly, so that both meet the machine in the same state.
BRIEF = Sampling(min_rounds=3, max_rounds=3)
PEER_BRIEF = ("--benchmark_min_time=0.0005", "--benchmark_repetitions=9")


class Bench(LocalBench):
    """Each object twice: linked with orch's harness, and with the peer."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        vec_add, empty = self.build(Request(kernels=("vec_add", EMPTY), variants=FOUR))
        self.ours = dict(zip((*FOUR, "empty"), (*vec_add, empty[-1]), strict=True))
        self.peers = {n: build_peer(b, self.target, folder / n) for n, b in self.ours.items()}

    def sample(self, names: tuple[str, ...], sampling: Sampling) -> tuple[SeriesResult, float]:
        """The result, and the seconds that the whole visit took."""
        results: list[SeriesResult] = []
        contenders = tuple(replace(self.ours[name].contender, partner=0) for name in names)
        start = time.perf_counter()
        self.conduct([Series("", contenders, results.append, sampling)])
        return results[0], time.perf_counter() - start


def main() -> bool:
    with TemporaryDirectory() as folder:
        bench = Bench(Path(folder))
        figures = [_agreement(bench, name) for name in bench.ours]
    return report(f"The harness on {bench.facts.cpu_name}", "Google Benchmark", figures)


def _agreement(bench: Bench, name: str) -> Figure:
    ours, peer = [], []
    for _ in range(ALTERNATIONS):
        result, _ = bench.sample((name,), BRIEF)
        ours.append(median(launch.call_ns for launch in result.outcomes[0].launches))
        peer.append(median(run_peer(bench.peers[name], *PEER_BRIEF, core=result.core)))
    ratio, low, high = ratio_interval(zip(ours, peer, strict=True))
    times = duration(median(ours)), duration(median(peer)), f"{ratio:.3f}× ({low:.3f}–{high:.3f})"
    if name == "empty":
        # Both loops are one call and one branch, so the best to be had is a tie.
        return Figure("an empty kernel", *times, "interval reaches 1", bool(low and low <= 1))
    return Figure(f"vec_add, {name}", *times, "0.95 to 1.05", abs(ratio - 1) <= 0.05)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)

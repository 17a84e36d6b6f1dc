"""Whole programs: wall times beside hyperfine's, and Google Benchmark's beside its own alone."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks import KERNELS
from benchmarks.peers.google_benchmark import DEFAULTS
from benchmarks.support.local import LocalBench
from benchmarks.support.size import sized
from benchmarks.support.targets import Figure, ratio_with_interval, report
from orchestrator.display.units import duration
from orchestrator.kinds.benchmark import Built
from orchestrator.results.statistics import ratio_interval
from orchestrator.schema.request import Request

SPIN = str(KERNELS / "spin")
STEPS = {"an empty program": 0, "a short program": 2_000_000, "a longer program": 20_000_000}
WALL_TURNS, PROJECT_TURNS, ROUNDS = sized((100, 60, 5), tiny=(1, 1, 1))
Times = dict[str | None, float]


def main() -> bool:
    bench, variants = LocalBench(), ("opt3_llc3",)
    spins = bench.build(
        Request(kernels=(SPIN,), variants=variants, params={"N": (*STEPS.values(),)})
    )
    ((project,),) = bench.build(Request(kernels=("cmake_project",), variants=variants))
    walls = [
        _figure(name, _alternate(bench, built, _hyperfine, WALL_TURNS)[None], bool(STEPS[name]))
        for name, (built,) in zip(STEPS, spins, strict=True)
    ]
    parts = _alternate(bench, project, _alone, PROJECT_TURNS)
    reported = [_figure(str(name), pairs, True) for name, pairs in parts.items()]
    met = report(f"Wall times on {bench.facts.cpu_name}", "hyperfine", walls)
    return report("A Google Benchmark program", "run alone", reported) and met


def _alternate(
    bench: LocalBench, built: Built, peer: Callable[[Path, int], Times], turns: int
) -> dict[str | None, list[tuple[float, float]]]:
    """Returns pairs of times by benchmark. The two sides take turns on one core."""
    pairs: dict[str | None, list[tuple[float, float]]] = {}
    with TemporaryDirectory() as folder:
        executable = built.recipe.benchmark.write_out(built, Path(folder, "program"))
        for _ in range(turns):
            (result,) = bench.measure([[built]], ROUNDS)
            for part, peer_ns in peer(executable, result.core or 0).items():
                own = [each.call_ns for each in result.outcomes[0].launches if each.part == part]
                pairs.setdefault(part, []).append((median(own), peer_ns))
    return pairs


def _hyperfine(executable: Path, core: int) -> Times:
    options = ("--shell=none", "--warmup=1", "--runs=5", "--style=none")
    with TemporaryDirectory() as folder:
        _on_core(core, ["hyperfine", *options, f"--export-json={folder}/out", executable])
        return {None: 1e9 * json.loads(Path(folder, "out").read_text())["results"][0]["median"]}


def _alone(executable: Path, core: int) -> Times:
    """Runs a Google Benchmark program with its own defaults."""
    rows = json.loads(_on_core(core, [executable, *DEFAULTS, "--benchmark_format=json"]))[
        "benchmarks"
    ]
    return {row["name"]: row["real_time"] for row in rows}


def _on_core(core: int, command: Sequence[str | Path]) -> bytes:
    def pin() -> None:
        os.sched_setaffinity(0, {core})

    return subprocess.run(command, capture_output=True, check=True, preexec_fn=pin).stdout


def _figure(name: str, pairs: list[tuple[float, float]], has_target: bool) -> Figure:
    ratio = ratio_interval(pairs)
    ours, peer = (duration(median(side)) for side in zip(*pairs, strict=True))
    target = ("0.97 to 1.03", abs(ratio.value - 1) <= 0.03) if has_target else ("", None)
    return Figure(name, ours, peer, ratio_with_interval(ratio), *target)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)

"""MobileNet-v2's generated layers, summed, beside ONNX Runtime's time for the whole model.

The layers, the peer and the ceiling probes take turns on one core. Each layer is timed alone and
counts as often as it occurs. Run it with `python -m benchmarks.network`.
"""

import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from benchmarks.local import LocalBench
from benchmarks.onnx_runtime import OnnxRuntime
from benchmarks.targets import Figure, report
from orchestrator.ceilings.answers import ceilings_from, probe_commands
from orchestrator.ceilings.calibrate import build_probes
from orchestrator.devices.jobs import Commands, Outcome
from orchestrator.display import units
from orchestrator.model_report.measure import DEFAULT_VARIANT, layer_kernels
from orchestrator.networks.graph.load import load_network
from orchestrator.networks.models import Layer
from orchestrator.networks.traffic import floor_of
from orchestrator.results.statistics import ratio_interval
from orchestrator.schema.request import Request
from orchestrator.schema.roofline import Ceilings

MODEL = "mobilenet_v2"
TURNS = 8
MOST_TIME = 2
MOST_OF_ROOF = 1.05


def main() -> bool:
    bench, peer = LocalBench(), OnnxRuntime(MODEL)
    layers: dict[str, list[Layer]] = defaultdict(list)
    for layer, folder in layer_kernels(load_network(MODEL)):
        if not isinstance(folder, Path):
            raise RuntimeError(f"{layer.name} has no kernel, because {folder}")
        layers[str(folder)].append(layer)
    groups = bench.build(Request(kernels=tuple(layers), variants=(DEFAULT_VARIANT,)))

    turns, theirs, calibrations = [], [], []
    for turn in range(TURNS):
        if turn % (TURNS // 2) == 1:
            calibrations.append(_calibrate(bench))
        results = bench.measure(groups, rounds=1)
        turns.append([result.outcomes[0].launches[0].call_ns for result in results])
        theirs.append(peer.call_ns(results[0].core))

    equals = list(layers.values())
    ours = [sum(ns * len(each) for ns, each in zip(turn, equals, strict=True)) for turn in turns]
    times = [median(column) for column in zip(*turns, strict=True)]
    figures = [_beside_peer(sum(map(len, equals)), ours, theirs)]
    figures += _beside_roofs(equals, times, calibrations)
    return report(f"{MODEL} on {bench.facts.cpu_name}, beside {peer.name}", "peer", figures)


def _calibrate(bench: LocalBench) -> Ceilings:
    outcomes: list[Outcome] = []
    commands = probe_commands(bench.facts, all_cores=False)
    bench.conduct([Commands("", build_probes(bench.target), commands, outcomes.extend)])
    return ceilings_from([each.message or "" for each in outcomes], bench.facts)[0]


def _beside_peer(layers: int, ours: Sequence[float], theirs: Sequence[float]) -> Figure:
    ratio = ratio_interval(zip(ours, theirs, strict=True))
    return Figure(
        f"{layers} layers measured alone, the whole model",
        units.duration(median(ours)),
        units.duration(median(theirs)),
        f"{units.ratio(ratio.value)} {units.margin(*ratio)}",
        f"≤ {MOST_TIME}",
        ratio.value <= MOST_TIME,
    )


def _beside_roofs(
    equals: Sequence[Sequence[Layer]], times: Sequence[float], calibrations: Sequence[Ceilings]
) -> list[Figure]:
    """For each kind, the layer nearest its roof. A slow spell can only lower a ceiling."""
    by_kind = defaultdict(list)
    for (layer, *_), ns in zip(equals, times, strict=True):
        roof_ns = min(floor_of(layer, each).cache_aware.predicted_ns for each in calibrations)
        by_kind[layer.kind].append((roof_ns / ns, layer.name, ns, roof_ns))
    return [
        Figure(
            f"best {kind}, its roof: {name}",
            units.duration(ns),
            units.duration(roof_ns),
            units.percent(share),
            f"≤ {units.percent(MOST_OF_ROOF)}",
            share <= MOST_OF_ROOF,
        )
        for kind, shares in by_kind.items()
        for share, name, ns, roof_ns in [max(shares)]
    ]


if __name__ == "__main__":
    sys.exit(0 if main() else 1)

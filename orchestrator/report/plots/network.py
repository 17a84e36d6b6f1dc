"""A network's layers on the roofline, and its traffic against depth."""

from collections import defaultdict
from functools import partial
from pathlib import PurePath

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from orchestrator.analysis.traffic import layer_workload
from orchestrator.report import units
from orchestrator.report.plots import style
from orchestrator.report.plots.roofline import Point, roofline_panel
from orchestrator.schema.base import DType
from orchestrator.schema.network import Count, CountedLayer
from orchestrator.schema.roofline import Machine


def network_figure(count: Count) -> Figure:
    """Every panel in one figure, for a file."""
    return style.figure_of([partial(_draw_traffic, count), *_roofline_panels(count)])


def traffic_figure(count: Count) -> Figure:
    return style.figure_of([partial(_draw_traffic, count)])


def roofline_figures(count: Count) -> list[Figure]:
    """One for each machine and each type that the network computes in."""
    return [style.figure_of([panel]) for panel in _roofline_panels(count)]


def _roofline_panels(count: Count) -> list[style.Panel]:
    by_dtype: dict[DType, list[CountedLayer]] = defaultdict(list)
    for row in count.layers:
        if row.traffic.macs:
            by_dtype[row.layer.dtype].append(row)
    return [
        roofline_panel(
            f"{_name(count)} on {machine.title}: layers at their predicted rates",
            machine.ceilings,
            dtype,
            [_point(row, machine) for row in rows],
            [layer_workload(row.layer) for row in rows],
        )
        for machine in count.machines
        for dtype, rows in by_dtype.items()
    ]


def _point(row: CountedLayer, machine: Machine) -> Point:
    seconds = row.floors[machine.name].cache_aware.predicted_ns / 1e9
    return Point(row.layer.kind, row.traffic.intensity or 0, row.traffic.macs / seconds)


def _draw_traffic(count: Count, axes: Axes) -> None:
    depths = range(1, len(count.layers) + 1)
    series = {
        "weights": [row.traffic.weight_bytes for row in count.layers],
        "activations": [row.traffic.activation_bytes for row in count.layers],
    }
    axes.set(title=f"{_name(count)}: traffic against depth", xlabel="Layer", ylabel="Bytes moved")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    if not any(row.traffic.bytes for row in count.layers):
        return
    lines = {}
    for name, look in style.looks(series).items():
        drawn = [(depth, size) for depth, size in zip(depths, series[name], strict=True) if size]
        xs, ys = [depth for depth, _ in drawn], [size for _, size in drawn]
        (lines[name],) = axes.plot(xs, ys, linewidth=0.8, markersize=4.5, **look)
    if crossover := count.crossover:
        lines["weights overtake"] = axes.axvline(
            crossover.position + 1, color=style.ROOF_COLOUR, linestyle=":", linewidth=1.2
        )
    axes.set_yscale("log", base=2)
    style.label_ticks(axes.yaxis, units.size)
    style.add_legend(axes, lines)


def _name(count: Count) -> str:
    return style.shortened(PurePath(count.network.name).name, 28)

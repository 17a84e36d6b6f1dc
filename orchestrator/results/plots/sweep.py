"""Bandwidth against working set, with the caches' borders and the roof."""

from collections.abc import Mapping
from functools import partial

from matplotlib.axes import Axes

from orchestrator.ceilings.roofs import bandwidth_for
from orchestrator.display import units
from orchestrator.display.plots import style
from orchestrator.schema.roofline import Ceilings, Workload

Curves = Mapping[str, Mapping[int, float]]
"""For each name in the legend, bytes a second by working set."""

_ROOF_STEPS = 400


def sweep_panel(title: str, ceilings: Ceilings, workload: Workload, curves: Curves) -> style.Panel:
    """`workload`, of any size, gives the mix of reads and writes that the roof is for."""
    return partial(_draw, title, ceilings, workload, curves)


def _draw(title: str, ceilings: Ceilings, workload: Workload, curves: Curves, axes: Axes) -> None:
    sizes = [size for curve in curves.values() for size in curve]
    left, right = min(sizes) / 1.5, max(sizes) * 1.5
    axes.set_xscale("log", base=2)
    axes.set(yscale="log", xlim=(left, right), title=style.shortened(title, 80))
    axes.set(xlabel="Working set", ylabel="GB/s, read plus written")
    style.label_ticks(axes.xaxis, units.size)

    steps = [round(left * (right / left) ** (i / _ROOF_STEPS)) for i in range(_ROOF_STEPS + 1)]
    resized = (workload.model_copy(update={"working_set_bytes": size}) for size in steps)
    roof = [bandwidth_for(each, ceilings).value for each in resized]
    lines = {"memory roof": axes.plot(steps, roof, color=style.ROOF_COLOUR, lw=1.2)[0]}
    for name, look in style.looks(curves).items():
        xs, ys = zip(*sorted(curves[name].items()), strict=True)
        (lines[name],) = axes.plot(xs, ys, lw=1, **look)
    style.add_legend(axes, lines)

    bottom, top = axes.get_ylim()
    axes.set_ylim(min(bottom, top / 4), top * 1.2)
    style.label_decades(axes.yaxis, 1e9)
    for level in ceilings.levels:
        if level.size_bytes and left < level.size_bytes < right:
            axes.axvline(level.size_bytes, color="#888888", linestyle=":", lw=1)
            axes.annotate(
                f"{style.shortened(level.name)} {units.size(level.size_bytes)}",
                (level.size_bytes, 1),
                (-3, -2),
                xycoords=("data", "axes fraction"),
                textcoords="offset points",
                ha="right",
                va="top",
            )

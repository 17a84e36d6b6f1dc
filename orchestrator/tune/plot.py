"""A search as a figure: every trial against time, under the best so far."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from orchestrator.display import units
from orchestrator.display.plots.style import ROOF_COLOUR, add_legend, figure_of, label_ticks, looks
from orchestrator.tune.state import DEFAULTS, SearchState


def progress_figure(state: SearchState) -> Figure:
    def draw(axes: Axes) -> None:
        look = looks(["best", "trial"])
        timed = [(at_s, ns) for at_s, number in state.screened if (ns := state.ns_of(number))]
        steps = [(at_s, ns) for at_s, number in state.improvements if (ns := state.ns_of(number))]
        steps.append((state.at_s, steps[-1][1]))
        lines = {
            "a trial": axes.plot(*zip(*timed, strict=True), linestyle="", **look["trial"])[0],
            "best so far": axes.step(
                *zip(*steps, strict=True), where="post", color=look["best"]["color"], linewidth=2
            )[0],
        }
        if defaults := state.ns_of(DEFAULTS):
            lines["the defaults"] = axes.axhline(defaults, color=ROOF_COLOUR, linestyle=":")
        if state.end and state.end.roof_ns:
            lines["the roof"] = axes.axhline(state.end.roof_ns, color=ROOF_COLOUR)
        axes.set(xlabel="seconds of search", ylabel="time of a call", yscale="log", xlim=(0, None))
        low, high = axes.get_ylim()
        if high < 3 * low:
            axes.set_yscale("linear")
        else:
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        label_ticks(axes.yaxis, units.duration)
        add_legend(axes, lines)

    return figure_of([draw])

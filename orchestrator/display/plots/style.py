"""What all figures share: type, colours, logarithmic axes and the legend."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from orchestrator.display.tables import printable

Panel = Callable[[Axes], None]
ROOF_COLOUR = "#333333"

# Okabe and Ito's colours, which stay apart for colour-blind readers.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#000000")
_MARKERS = "os^DvPX<>*"
_SETTINGS = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "orch",
    "font.size": 9,
    "axes.titlesize": 11,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#ebebeb",
    "legend.frameon": False,
}


@contextmanager
def house_style() -> Iterator[None]:
    """Also shuts out the user's matplotlibrc, which might ask for TeX."""
    with style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="Glyph .* missing from")
        yield


def figure_of(panels: Sequence[Panel]) -> Figure:
    """One below the other, or two abreast if there are many."""
    columns = 1 if len(panels) < 4 else 2
    rows = -(-len(panels) // columns)
    with house_style():
        figure = Figure(figsize=(9 * columns, 5 * rows), layout="constrained")
        for number, draw in enumerate(panels, 1):
            draw(figure.add_subplot(rows, columns, number))
        figure.draw_without_rendering()
        for axes in figure.axes:
            _hide_crowded_labels(axes)
    return figure


def looks(names: Iterable[str]) -> dict[str, dict[str, Any]]:
    """A colour and a marker for each name. Markers are pale, so that none hides another."""
    return {
        name: {
            "color": _COLOURS[number % len(_COLOURS)],
            "marker": _MARKERS[number % len(_MARKERS)],
            "markeredgecolor": _COLOURS[number % len(_COLOURS)],
            "markerfacecolor": (_COLOURS[number % len(_COLOURS)], 0.25),
        }
        for number, name in enumerate(dict.fromkeys(names))
    }


def label_ticks(axis: Axis, text_of: Callable[[float], str]) -> None:
    axis.set_major_formatter(FuncFormatter(lambda value, _: text_of(value)))
    axis.set_minor_formatter(NullFormatter())


def label_decades(axis: Axis, unit: float) -> None:
    """Ticks at powers of ten, and at 2 and 5 between them where there is room."""
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 2000 else (1,)))
    label_ticks(axis, lambda value: f"{value / unit:g}")


def add_legend(axes: Axes, lines: dict[str, Line2D]) -> None:
    if lines:
        names = [*map(shortened, lines)]
        columns = -(-len(lines) // 22)
        axes.legend(lines.values(), names, loc="upper left", bbox_to_anchor=(1, 1), ncols=columns)


def shortened(text: str, most: int = 40) -> str:
    line = printable(text)
    return line if len(line) <= most else f"{line[: most // 2]}…{line[1 - most // 2 :]}"


def _hide_crowded_labels(axes: Axes) -> None:
    """Of the labels marked `optional`, keeps each that covers no earlier one."""
    shown: list[Any] = []
    for text in axes.texts:
        if text.get_gid() == "optional":
            text.set_gid(None)
            box = text.get_window_extent()
            if any(box.overlaps(other) for other in shown):
                text.set_visible(False)
            else:
                shown.append(box)

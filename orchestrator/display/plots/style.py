"""What all figures share: type, colours, logarithmic axes and the legend."""

import textwrap
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

from matplotlib import style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter
from matplotlib.transforms import Bbox

from orchestrator.display.tables import printable

Panel = Callable[[Axes], None]
ROOF_COLOUR = "#333333"
OPTIONAL = "optional"
"""The `label` of a text that is hidden where it would cover another, or leave the figure."""
WIDE_ONLY = "wide only"
"""The `label` of a roof's caption, which a narrow figure moves into its legend."""
NARROW_ONLY = "narrow only"
"""The `label` of the hidden, shorter text that then takes the caption's place."""

_NARROW_INCHES = 3.8
"""A phone shows this width at about 96 pixels an inch, so that type has its nominal size."""
_NARROW_LETTERS = 48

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
    """Draws the panels one below the other, or two abreast if there are many."""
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


def narrow_figure(panel: Panel) -> Figure:
    """Draws one panel for a phone, without the cost of a wide layout first."""
    with house_style():
        figure = Figure()
        panel(figure.add_subplot())
    make_narrow(figure)
    return figure


def make_narrow(figure: Figure) -> None:
    """Lays a figure of one panel out again for a phone, with its legend below and its type kept."""
    (axes,) = figure.axes
    with house_style():
        title = textwrap.wrap(axes.get_title("left"), _NARROW_LETTERS - 10)
        axes.set_title("\n".join(title), fontsize=9.5)
        legend_rows = _move_legend_below(figure, axes)
        figure.set_size_inches(_NARROW_INCHES, 3.7 + 0.2 * (len(title) + legend_rows))
        figure.set_layout_engine("constrained")
        figure.draw_without_rendering()
        _thin_crowded_ticks(axes.xaxis)
        _hide_crowded_labels(axes)


def _move_legend_below(figure: Figure, axes: Axes) -> int:
    """Returns the number of rows that the legend then has."""
    names: list[str] = []
    handles: list[Artist] = []
    if legend := axes.get_legend():
        names = [text.get_text() for text in legend.get_texts()]
        handles = [handle for handle in legend.legend_handles if handle]
        legend.remove()
    for text in axes.texts:
        if text.get_label() == WIDE_ONLY:
            text.set_visible(False)
            names.append(text.get_text())
            handles.append(Line2D([], [], color=ROOF_COLOUR, linewidth=1.2))
        elif text.get_label() == NARROW_ONLY:
            text.set_visible(True)
    if not names:
        return 0
    columns = max(1, _NARROW_LETTERS // (max(map(len, names)) + 4))
    spacing = {"columnspacing": 0.8, "handletextpad": 0.4, "handlelength": 1.4}
    figure.legend(handles, names, loc="outside lower center", ncols=columns, **spacing)
    return -(-len(names) // columns)


def _thin_crowded_ticks(axis: Axis) -> None:
    """Keeps every second tick if neighbouring labels come too close."""
    low, high = axis.get_view_interval()
    ticks = [tick for tick in axis.get_major_ticks() if low <= tick.get_loc() <= high]
    boxes = [tick.label1.get_window_extent().padded(2) for tick in ticks]
    if any(left.overlaps(right) for left, right in pairwise(boxes)):
        axis.set_ticks([tick.get_loc() for tick in ticks[::2]])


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
    """Of the `OPTIONAL` labels, keeps each that is inside the figure and covers no earlier one."""
    shown: list[Bbox] = []
    for text in axes.texts:
        if text.get_label() == OPTIONAL:
            text.set_visible(True)
            box = text.get_window_extent()
            if box.x1 > axes.figure.bbox.x1 or any(box.overlaps(other) for other in shown):
                text.set_visible(False)
            else:
                shown.append(box)

"""Figures as files, or as text for a page."""

import io
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.schema.errors import InputError
from orchestrator.system.files import check_output_path, write_output

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# With no date, the same figure gives the same bytes.
_METADATA = {"svg": dict.fromkeys(("Date", "Creator", "Format", "Type")), "png": {"Software": None}}


def check_plot_path(path: Path) -> None:
    if _format_of(path) not in _METADATA:
        raise InputError(f"--plot {path}: cannot draw this format. End the name in .svg or .png.")
    check_output_path(path, f"--plot {path}", "the plot", "plot.svg")


def save(figure: "Figure", path: Path) -> None:
    check_plot_path(path)
    write_output(path, "the plot", _render(figure, _format_of(path)))


def svg_text(figure: "Figure") -> str:
    """An `<svg>` element that can stand inside HTML."""
    document = _render(figure, "svg").decode()
    return document[document.index("<svg") :]


def _format_of(path: Path) -> str:
    return path.suffix.lower().removeprefix(".")


def _render(figure: "Figure", format: str) -> bytes:
    from orchestrator.display.plots.style import house_style

    out = io.BytesIO()
    with house_style():
        figure.savefig(out, format=format, dpi=130, metadata=_METADATA[format])
    return out.getvalue()

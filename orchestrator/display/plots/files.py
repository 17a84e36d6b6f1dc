"""Figures as files, or as text for a page."""

import io
import os
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.schema.errors import InputError, OrchError
from orchestrator.system.files import write_atomically

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# With no date, the same figure gives the same bytes.
_METADATA = {"svg": dict.fromkeys(("Date", "Creator", "Format", "Type")), "png": {"Software": None}}


def check_plot_path(path: Path) -> None:
    """For use before long work, so that a mistyped name costs nothing."""
    if _format_of(path) not in _METADATA:
        raise InputError(f"--plot {path}: cannot draw this format. End the name in .svg or .png.")
    if path.is_dir():
        raise InputError(f"--plot {path}: this is a folder. Give the name of a file.")
    nearest = next(folder for folder in path.absolute().parents if folder.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"--plot {path}: cannot write in {nearest}. Choose another folder.")


def save(figure: "Figure", path: Path) -> None:
    check_plot_path(path)
    try:
        write_atomically(path, _render(figure, _format_of(path)))
    except OSError as error:
        message = f"{path}: cannot write the plot ({error.strerror}). Check the path and the disk."
        raise OrchError(message) from error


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

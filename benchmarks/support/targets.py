"""The table in which every section reports."""

import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from benchmarks.support.size import IS_TINY
from orchestrator.display.tables import render_heading, render_table
from orchestrator.schema.base import Estimate

_VERDICTS = {True: "met", False: "MISSED", None: ""}


@dataclass(frozen=True)
class Figure:
    name: str
    ours: str
    peer: str
    ratio: str
    target: str = ""
    met: bool | None = None
    """None for a figure that has no target."""
    is_exact: bool = False
    """Whether it is a count that no clock decides. The tiny form must meet its target too."""


def report(title: str, peer: str, figures: Sequence[Figure]) -> bool:
    """Prints the figures, and returns whether every target was met.

    The tiny form prints no figure, and returns whether they are sound.
    """
    rows = [(f.name, f.ours, f.peer, f.ratio, f.target, _VERDICTS[f.met]) for f in figures]
    table = render_table(("", "orch", peer, "ratio", "target", ""), rows, right=(1, 2, 3, 4))
    if IS_TINY:
        faults = faults_of(figures)
        for fault in faults:
            print(fault, file=sys.stderr)
        return not faults
    print(render_heading(title, "table"), table, "", sep="\n", flush=True)
    return all(figure.met is not False for figure in figures)


def faults_of(figures: Sequence[Figure]) -> list[str]:
    """Says what shows a section to be broken, however fast or busy the machine is."""
    if not figures:
        return ["The section gave no figures."]
    faults = []
    for figure in figures:
        if re.search(r"\b(nan|inf|None)\b", f"{figure.ours} {figure.peer} {figure.ratio}"):
            faults.append(f"{figure.name}: this is not a number.")
        if figure.is_exact and not figure.met:
            faults.append(f"{figure.name}: {figure.ours}, and the target is {figure.target}.")
    return faults


def zero_count(name: str, count: int, out_of: str = "") -> Figure:
    """Makes the figure for something that must never happen."""
    return Figure(name, str(count), "", out_of, "0", count == 0, is_exact=True)


def ratio_with_interval(ratio: Estimate) -> str:
    """Writes a ratio as `0.988× (0.975–1.002)`. Under six turns give no interval."""
    if ratio.low is None or ratio.high is None:
        return f"{ratio.value:.3f}×"
    return f"{ratio.value:.3f}× ({ratio.low:.3f}–{ratio.high:.3f})"

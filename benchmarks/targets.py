"""The table in which every benchmark reports."""

from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.display.tables import render_heading, render_table


@dataclass(frozen=True)
class Figure:
    name: str
    ours: str
    peer: str
    ratio: str
    target: str = ""
    met: bool | None = None
    """None for a figure that has no target."""


def report(title: str, peer: str, figures: Sequence[Figure]) -> bool:
    """Prints the figures, and returns whether every target was met."""
    verdicts = {True: "met", False: "MISSED", None: ""}
    rows = [(f.name, f.ours, f.peer, f.ratio, f.target, verdicts[f.met]) for f in figures]
    print(render_heading(title, "table"))
    print(render_table(("", "orch", peer, "ratio", "target", ""), rows, right=(1, 2, 3, 4)))
    print(flush=True)
    return all(figure.met is not False for figure in figures)

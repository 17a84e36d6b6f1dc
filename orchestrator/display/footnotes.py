"""Lettered notes below a table: each text once, however many cells point to it."""

from collections.abc import Iterable
from string import ascii_lowercase

from orchestrator.display.tables import render_notes


class Footnotes:
    def __init__(self) -> None:
        self._marks: dict[str, str] = {}

    def marks(self, texts: Iterable[str]) -> str:
        """`a,c`: what a cell shows to point to these notes."""
        marks = {self._marks.setdefault(text, _letters(len(self._marks))) for text in texts}
        return ",".join(sorted(marks, key=lambda mark: (len(mark), mark)))

    def render(self, format: str) -> str:
        return render_notes((f"({mark}) {text}" for text, mark in self._marks.items()), format)


def _letters(index: int) -> str:
    rest, last = divmod(index, len(ascii_lowercase))
    return (_letters(rest - 1) if rest else "") + ascii_lowercase[last]

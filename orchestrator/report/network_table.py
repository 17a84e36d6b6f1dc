"""What a network's tables have in common, in a terminal or on a page."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from orchestrator.schema.roofline import Prediction

_ABREAST = 2
_Column = TypeVar("_Column")


class Table(NamedTuple):
    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    right: Sequence[int]


def abreast(columns: Sequence[_Column]) -> list[Sequence[_Column]]:
    """As many machines to a table as a terminal has room for."""
    return [columns[start : start + _ABREAST] for start in range(0, len(columns), _ABREAST)]


def bound_text(roof: Prediction) -> str:
    bound = "compute" if roof.bound == "compute" else f"memory, {roof.level}"
    return bound + ("*" if roof.origin == "assumed" else "")

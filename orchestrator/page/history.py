"""A history's chart, as coordinates in a box of 1,000 by 100 that the browser stretches."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import log, sqrt
from statistics import median

from orchestrator.tracking.history.models import ChangePoint, History
from orchestrator.tracking.history.table import buckets, by_title

_MOST_COLUMNS = 120
_MOST_DOTS = 45
_LEAST_RANGE = 1.10
"""So that a steady case looks flat."""


@dataclass(frozen=True)
class Chart:
    history: History
    low_ns: float
    high_ns: float
    line: str
    band: str
    """Each run's interval; where runs share a column, the least and greatest of their times."""
    dots: str
    levels: str
    steps: list[tuple[int, ChangePoint]]


def charts_of(histories: Sequence[History]) -> dict[str, list[Chart]]:
    """By device and kernel, those with the latest steps first."""

    def latest_step(group: tuple[str, list[History]]) -> float:
        steps = (step for history in group[1] for step in history.change_points)
        return max((step.started_at.timestamp() for step in steps), default=0)

    groups = by_title(history for history in histories if len(history.points) > 1).items()
    ordered = sorted(groups, key=latest_step, reverse=True)
    return {title: list(map(_chart, own)) for title, own in ordered}


def _chart(history: History) -> Chart:
    """Runs are evenly spaced, and times logarithmic."""
    times = [point.median_ns for point in history.points]
    middle, half = sqrt(min(times) * max(times)), sqrt(max(max(times) / min(times), _LEAST_RANGE))
    low_ns, high_ns = middle / half**1.2, middle * half**1.2

    def x(index: float) -> int:
        return round(1000 * (index + 0.5) / len(times))

    def y(ns: float) -> str:
        return f"{min(100, max(0, 100 * log(high_ns / ns) / log(high_ns / low_ns))):.1f}"

    line, upper, lower = [], [], []
    for part in buckets(len(times), _MOST_COLUMNS):
        own, point = times[part], history.points[part.start]
        ends = own if len(own) > 1 else [point.low_ns or own[0], point.high_ns or own[0]]
        column = x((part.start + part.stop - 1) / 2)
        line.append(f"{column},{y(median(own))}")
        upper.append(f"{column},{y(max(ends))}")
        lower.append(f"{column},{y(min(ends))}")
    edges = [0, *(step.index for step in history.change_points), len(times)]
    return Chart(
        history=history,
        low_ns=low_ns,
        high_ns=high_ns,
        line=" ".join(line),
        band=" ".join([*upper, *reversed(lower)]),
        dots="".join(f"M{place}h0" for place in line) if len(times) <= _MOST_DOTS else "",
        levels="".join(
            f"M{x(start - 0.5)},{y(median(times[start:end]))}H{x(end - 0.5)}"
            for start, end in pairwise(edges)
        ),
        steps=[(x(step.index - 0.5), step) for step in history.change_points],
    )

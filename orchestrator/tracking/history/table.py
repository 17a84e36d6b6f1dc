"""Histories as a table with a sparkline for each case, or as CSV and JSON with every run."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import pairwise
from math import log
from statistics import median

from orchestrator.devices.hardware import Difference
from orchestrator.display import tables, units
from orchestrator.results.tables.cases import CASE_HEADERS, case_cells
from orchestrator.schema.base import grouped, with_params
from orchestrator.schema.case import Case
from orchestrator.tracking.history.change_points import MIN_CHANGE, MIN_RUNS
from orchestrator.tracking.history.models import ChangePoint, History

_BARS = "▁▂▃▄▅▆▇█"
_LEAST_RANGE = 1.10
"""So that a steady case looks flat."""
_MOST_BARS = 48
_MOST_CHANGES = 5
_HEADERS = ("variant", "runs", "oldest to newest", "noise", "first", "latest", "steps")
_LEGEND = (
    "A taller bar is a longer time. Noise: the scatter from run to run. Steps: the last level "
    f"over the first. A step is at least {MIN_CHANGE:.0%} and holds for {MIN_RUNS} runs, so "
    f"finding one takes {2 * MIN_RUNS}. Dates are in UTC."
)


def render_histories(histories: Sequence[History], format: str) -> str:
    if format == "json":
        return _json(histories)
    if format == "csv":
        times = ("run_id", "started_at", "commit", "median_ns", "low_ns", "high_ns")
        headers = (*CASE_HEADERS, *times, "change_ratio", "change_cause", "threads")
        return tables.render_table(headers, _csv_rows(histories), "csv")
    parts = [
        part for title, own in by_title(histories).items() for part in _block(title, own, format)
    ]
    return "\n\n".join(filter(None, [*parts, tables.render_text(_LEGEND, format)]))


def by_title(histories: Iterable[History]) -> dict[str, list[History]]:
    """The variants of one kernel on one device, together."""
    return grouped(histories, lambda history: title_of(history.case))


def title_of(case: Case) -> str:
    kernel = with_params(case.kernel, case.params)
    kind = (case.dtype or "program") + f", {case.threads} threads" * (case.threads > 1)
    return f"{case.device} / {kernel} ({kind}, LLVM {case.llvm})"


def buckets(count: int, most: int) -> list[slice]:
    """`count` items in at most `most` consecutive parts of nearly one size."""
    parts = min(count, most)
    return [slice(*ends) for ends in pairwise(count * n // (parts or 1) for n in range(parts + 1))]


def day(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d}"


def net_change(history: History) -> float | None:
    steps = history.change_points
    return steps[-1].after_ns / steps[0].before_ns - 1 if steps else None


def describe_step(step: ChangePoint) -> str:
    size = units.percent(step.ratio - 1, signed=True)
    levels = f"{units.duration(step.before_ns)} to {units.duration(step.after_ns)}"
    cause = "Code changed" if step.cause == "code" else "Drift, with the same kernel object"
    details = describe_differences(step.differences)
    return f"{size}, {levels}. {cause}{f': {details}' if details else ''}."


def describe_differences(differences: Iterable[Difference]) -> str:
    return "; ".join(f"{name} {old} → {new}" for name, old, new in differences)


def _block(title: str, histories: Sequence[History], format: str) -> list[str]:
    days = [point.started_at for h in histories for point in h.points[:1] + h.points[-1:]]
    if days:
        title += ", " + " to ".join(dict.fromkeys((day(min(days)), day(max(days)))))
    rows = [_cells(history) for history in histories]
    widths = tables.column_widths([_HEADERS, *rows])
    room = tables.WIDTH - sum(widths) + widths[2] - tables.GAP * (len(widths) - 1)
    for row, history in zip(rows, histories, strict=True):
        row[2] = _sparkline(history, max(8, min(room, _MOST_BARS)))
    return [
        tables.render_heading(title, format),
        tables.render_table(_HEADERS, rows, format, right=(1, 3, 4, 5, 6)),
        tables.render_notes([note for h in histories for note in _notes(h)], format),
    ]


def _cells(history: History) -> list[str]:
    points, name = history.points, history.case.variant
    first, last = (points[0].median_ns, points[-1].median_ns) if points else (None, None)
    return [
        name if len(name) <= 30 else f"{name[:15]}…{name[-14:]}",
        f"{len(points):,}",
        "",
        units.MISSING if history.noise is None else f"±{units.percent(history.noise)}",
        units.duration(first),
        units.duration(last) if history.latest_status == "ok" else "FAILED",
        units.percent(net_change(history), signed=True),
    ]


def _sparkline(history: History, width: int) -> str:
    times = [point.median_ns for point in history.points]
    logs = [log(median(times[part])) for part in buckets(len(times), width)]
    low = min(logs, default=0)
    span = max(max(logs, default=0) - low, log(_LEAST_RANGE))
    return "".join(_BARS[round((value - low) / span * (len(_BARS) - 1))] for value in logs)


def _notes(history: History) -> Iterator[str]:
    name, steps = history.case.variant, history.change_points
    if len(steps) > _MOST_CHANGES:
        yield f"{name}: {len(steps) - _MOST_CHANGES} earlier steps are in --format json."
    for step in steps[-_MOST_CHANGES:]:
        note = f"{name}, {day(step.started_at)}: {describe_step(step)}"
        if step.cause == "code":
            note += f"\nCheck it with: orch compare {step.previous_run_id} {step.run_id}"
        yield note
    if history.failures:
        latest = history.latest_status.replace("_", " ")
        now = "" if latest == "ok" else f", the latest among them ({latest})"
        tries = history.failures + len(history.points)
        yield f"{name}: failed in {history.failures} of {tries} runs{now}."


def _json(histories: Sequence[History]) -> str:
    runs = {point.run_id: point for history in histories for point in history.points}
    return tables.render_json(
        runs=[
            {"run_id": point.run_id, "started_at": point.started_at, "commit": point.commit}
            for point in sorted(runs.values(), key=lambda point: point.run_id)
        ],
        rows=[
            {
                **dict(history.case),
                "latest_status": history.latest_status,
                "failures": history.failures,
                "noise": history.noise,
                "change_points": history.change_points,
                "median_ns": {point.run_id: point.median_ns for point in history.points},
            }
            for history in histories
        ],
    )


def _csv_rows(histories: Iterable[History]) -> Iterator[Sequence[tables.Cell]]:
    for history in histories:
        case = case_cells(history.case)
        steps = {step.index: (step.ratio, step.cause) for step in history.change_points}
        for index, point in enumerate(history.points):
            run = point.run_id, point.started_at.isoformat(), point.commit
            time = point.median_ns, point.low_ns, point.high_ns
            yield (*case, *run, *time, *steps.get(index, (None, None)), history.case.threads)

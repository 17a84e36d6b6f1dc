"""A bisection: the answer, what was tried, and what changed in the code."""

import re

from orchestrator.display import tables
from orchestrator.schema.metrics import METRICS
from orchestrator.tracking.bisect.models import Bisection, Suspect
from orchestrator.tracking.compare.table import ratio_cells, render_causes


def render_bisection(found: Bisection, format: str) -> str:
    if format == "json":
        keys = dict(found)
        return tables.render_json(rows=keys.pop("trials"), **keys)
    if format == "csv":
        rows = [dict(t, candidate=t.name in _candidates(found)) for t in found.trials]
        headers = sorted(rows[0], key=lambda key: key == "built_for")
        return tables.render_table(headers, ([row[key] for key in headers] for row in rows), format)
    notes = tables.Footnotes()
    cells = [
        [
            _short(attempt),
            attempt.title[:40],
            *ratio_cells(attempt.ratio, attempt.ratio_low, attempt.ratio_high),
            attempt.state + (f" ({notes.marks([attempt.reason])})" if attempt.reason else ""),
        ]
        for attempt in found.trials
    ]
    parts = [
        tables.render_heading(f"{found.case.label}, against {_named(found.good)}", format),
        tables.render_table(
            ("tried", "", METRICS[found.metric].title, "interval", "result"),
            cells,
            format,
            right=(2, 3),
        ),
        notes.render(format),
        tables.render_notes([_cpus(found), *found.notes], format),
        tables.render_text(_answer(found), format),
        "" if found.first_slow else tables.render_notes(map(_named, found.candidates), format),
        render_causes([("build", found.build_changes)], found.loop_diff, format),
    ]
    return "\n\n".join(filter(None, parts))


def _cpus(found: Bisection) -> str:
    good = found.good_built_for
    others = [
        f"{_short(t)} for {t.built_for}" for t in found.trials if t.built_for not in (None, good)
    ]
    if not others:
        return f"Every side was built for {good}."
    return f"The good end was built for {good}, but {', '.join(others)}."


def _answer(found: Bisection) -> str:
    bad = found.trials[0]
    if found.outcome == "not_slower":
        return f"The bad end, {_short(bad)}, is not slower than the good one by the threshold."
    if found.outcome == "untestable":
        return f"The bad end, {_short(bad)}, could not be shown to be slower. See its note."
    if found.first_slow is None:
        return "The answer is ambiguous, as some were skipped. The first slow one is among these:"
    first = next(attempt for attempt in found.trials if attempt.name == found.first_slow.name)
    answer = f"First slow: {_named(first)}"
    last = next(attempt for attempt in found.trials if attempt.state == "slow")
    if first.ratio_high and last.ratio_low and first.ratio_high**2 < last.ratio_low:
        answer += "\nIt explains under half of the slowdown. Bisect again from it for the rest."
    return answer


def _candidates(found: Bisection) -> set[str]:
    return {suspect.name for suspect in found.candidates}


def _short(suspect: Suspect) -> str:
    return suspect.name[:10] if re.fullmatch("[0-9a-f]{40,}", suspect.name) else suspect.name


def _named(suspect: Suspect) -> str:
    return f"{_short(suspect)} ({suspect.title})"

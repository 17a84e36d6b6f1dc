"""The rows of `orch tune`."""

from collections.abc import Iterator, Sequence

from orchestrator.display import units
from orchestrator.display.tables import (
    Cell,
    Footnotes,
    render_heading,
    render_json,
    render_table,
    render_text,
)
from orchestrator.schema.base import grouped, params_text, with_params
from orchestrator.tune.journal import Journal
from orchestrator.tune.models import Result
from orchestrator.tune.result import failures_of
from orchestrator.tune.run import Tuned

_HEADERS = ("device", "best", "time", "speed-up", "of roof", "trials")
_COLUMNS = [*(name for name in Result.model_fields if name not in ("kind", "tunables")), "kind"]
_LEGEND = (
    "Time and speed-up are from a fresh run of the winner, paired with the defaults; ± bounds the "
    "95% interval."
)


def render_tuned(tuned: Tuned, format: str) -> str:
    if format == "json":
        return render_json(search_id=tuned.search_id, rows=tuned.rows)
    if format == "csv":
        values = ([getattr(row, name) for name in _COLUMNS] for row in tuned.rows)
        cells = ([params_text(v) if isinstance(v, dict) else v for v in row] for row in values)
        return render_table(_COLUMNS, cells, format)
    notes, parts = Footnotes(), []
    journals = {journal.start.case.key: journal for journal in tuned.journals}
    for title, rows in grouped(tuned.rows, title_of).items():
        table = [_cells(row, notes.marks(notes_of(row, journals.get(row.key)))) for row in rows]
        parts += [
            render_heading(title, format),
            render_table(_HEADERS, table, format, (2, 3, 4, 5)),
        ]
    legend = render_text(_LEGEND, format) if any(row.best for row in tuned.rows) else ""
    return "\n\n".join(filter(None, [*parts, notes.render(format), legend]))


def title_of(row: Result) -> str:
    kind = [row.dtype or row.kind, *[f"{row.threads} threads"] * (row.threads > 1), row.variant]
    return f"{with_params(row.kernel, row.params)} ({', '.join(kind)}, LLVM {row.llvm})"


def notes_of(row: Result, journal: Journal | None) -> Iterator[str]:
    if row.message:
        yield row.message
    if row.checked is False:
        yield "Not checked: a wrong answer could have won. `orch run` says why, and what to add."
    for count, values, lane in failures_of(journal.state) if journal else ():
        gist = (lane.message or "").partition("\n")[0]
        trials = units.counted(count, "trial")
        yield f"{lane.status}: {trials}, such as {params_text(values)}: {gist}"


def _cells(row: Result, marks: str) -> Sequence[Cell]:
    marks = marks and f" ({marks})"
    trials = f"{'all ' * row.exhaustive}{row.trials:,}" if row.trials else ""
    if row.best is None:
        return [row.device, row.status.replace("_", " ") + marks, "", "", "", trials]
    margin = units.whole_margin(row.speedup, row.speedup_low, row.speedup_high)
    return [
        row.device,
        (params_text(row.best) if row.beats_defaults else "the defaults") + marks,
        units.duration(row.median_ns),
        f"{units.ratio(row.speedup)} {margin * row.beats_defaults}".strip(),
        units.percent(row.efficiency),
        trials,
    ]

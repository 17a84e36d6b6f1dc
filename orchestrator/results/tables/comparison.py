"""Runs as one comparison: a table for people, or CSV and JSON with the raw numbers."""

from collections import Counter
from collections.abc import Sequence

from orchestrator.display.tables import Cell, Footnotes, render_json, render_table, render_text
from orchestrator.results.models import Roofline, Row
from orchestrator.results.rows import rows_of
from orchestrator.results.tables.block import render_block
from orchestrator.results.tables.sweeps import best_of, render_sweeps
from orchestrator.schema.base import grouped, params_text
from orchestrator.schema.results import Run

_LAST = ("message", "warnings")
_FIRST = [name for name in Row.model_fields if name not in ("cautions", "roofline", *_LAST)]
_COLUMNS = (*_FIRST, *Roofline.model_fields, *_LAST)


def render_runs(runs: Sequence[Run], format: str, baseline: str | None = None) -> str:
    """`table`, `markdown`, `csv` or `json`, with no final newline."""
    rows = rows_of(runs, baseline)
    infos = sorted((run.info for run in runs), key=lambda info: info.started_at)
    run_ids = list(dict.fromkeys(info.run_id for info in infos))
    if format == "json":
        return render_json(
            run_id=run_ids[-1] if run_ids else None,
            run_ids=run_ids,
            rows=[row.model_dump(exclude={"cautions"}) for row in rows],
            best=best_of(rows),
            notices=list(dict.fromkeys(notice for info in infos for notice in info.notices)),
        )
    if format == "csv":
        return render_table(_COLUMNS, ([*flattened(row).values()] for row in rows), format)
    return render_rows(rows, format)


def render_rows(rows: Sequence[Row], format: str) -> str:
    """`table` or `markdown`: a block for each kernel and size, then the notes."""
    if not rows:
        return "No cases were planned."
    baseline = Counter(row.baseline for row in rows).most_common(1)[0][0]
    footnotes = Footnotes()
    parts: list[str] = []
    for kernel in grouped(rows, lambda row: row.kernel).values():
        for block in grouped(kernel, lambda row: row.key[2:4]).values():
            parts += render_block(block, baseline, footnotes, format)
        parts += render_sweeps(best_of(kernel), format)
    parts += [footnotes.render(format), *_legend(rows, baseline, format)]
    return "\n\n".join(filter(None, parts))


def _legend(rows: Sequence[Row], baseline: str, format: str) -> list[str]:
    timed = [row for row in rows if row.median_ns]
    run_ids = sorted({row.run_id for row in rows})
    lines = []
    if timed:
        lines.append(
            "Time: the median for one call; ± bounds its 95% interval. Speed-up: over "
            f"{baseline}, paired by round. Of roof: the roofline's predicted time over the "
            "measured one."
        )
    if any(row.emulated for row in timed):
        lines.append("EMULATED: the output was checked, but the times are the emulator's.")
    if any(row.roofline and row.roofline.origin == "assumed" for row in timed):
        lines.append("ASSUMED: the ceiling behind this prediction is a guess with no source.")
    if len(run_ids) == 1:
        lines.append(f"Run {run_ids[0]}")
    else:
        lines.append(
            f"Merged from runs {', '.join(run_ids)}. Each case shows its latest result, and each "
            "speed-up is over the baseline of its own run."
        )
    paragraphs = [render_text(line, format) for line in lines]
    return paragraphs if format == "markdown" else ["\n".join(paragraphs)]


def flattened(row: Row) -> dict[str, Cell]:
    """The columns of the CSV."""
    flat = dict(row) | dict(row.roofline or {})
    flat |= {"params": params_text(row.params), "warnings": " | ".join(row.warnings)}
    return {name: flat.get(name) for name in _COLUMNS}

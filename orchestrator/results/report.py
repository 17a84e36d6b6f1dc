"""Choosing and reading the stored runs that a report is about."""

from collections.abc import Sequence
from pathlib import Path

from orchestrator.results.exports.formats import EXPORTS, export_runs
from orchestrator.results.merge import lined_up
from orchestrator.results.store.runs import find_run, read_runs
from orchestrator.results.tables.comparison import render_runs
from orchestrator.schema.errors import InputError
from orchestrator.schema.events import Listener, Notice
from orchestrator.schema.results import Run


def chosen_runs(results: Path, refs: Sequence[str], listen: Listener) -> list[Run]:
    """Those of `refs` that can be read, oldest first; by default the latest that can."""
    paths = [find_run(results, ref) for ref in refs] or [find_run(results, None, listen)]
    runs = read_runs(dict.fromkeys(paths), listen)
    if not runs:
        raise InputError("No run could be read. Name another, or make one with orch run.")
    for run in runs:
        for notice in run.info.notices:
            listen(Notice(notice))
    return lined_up(runs)


def render_report(runs: Sequence[Run], format: str, baseline: str | None, listen: Listener) -> str:
    if format in EXPORTS:
        return export_runs(runs, format, listen)
    return render_runs(runs, format, baseline)

"""Choosing and reading the stored runs that a report is about."""

from collections.abc import Sequence
from pathlib import Path

from orchestrator.results.merge import lined_up
from orchestrator.results.store.runs import find_run, iter_runs, list_runs, read_runs
from orchestrator.schema.errors import InputError
from orchestrator.schema.events import Listener, Notice
from orchestrator.schema.results import Run


def chosen_runs(results: Path, refs: Sequence[str], listen: Listener) -> list[Run]:
    """Those of `refs` that can be read, oldest first; by default the latest that can."""
    if refs:
        runs = read_runs(dict.fromkeys(find_run(results, ref) for ref in refs), listen)
    else:
        runs = _latest_readable(results, listen)
    if not runs:
        raise InputError("No run could be read. Name another, or make one with orch run.")
    for run in runs:
        for notice in run.info.notices:
            listen(Notice(notice))
    return lined_up(runs)


def folder_holding(results: Path, refs: Sequence[str]) -> Path:
    """Where the runs' history and objects are: beside them, if all lie in one other folder."""
    parents = {find_run(results, ref).resolve().parent for ref in refs}
    return parents.pop() if len(parents) == 1 else results


def _latest_readable(results: Path, listen: Listener) -> list[Run]:
    paths = list_runs(results)
    if not paths:
        raise InputError(
            f"{results}: no runs here. "
            "Make one with orch run, or name another folder with --results DIR."
        )
    latest = next(iter_runs(reversed(paths), listen), None)
    return [latest] if latest else []

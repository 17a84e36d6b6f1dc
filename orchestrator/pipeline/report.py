"""Choosing and reading the stored runs that a report is about."""

from collections.abc import Sequence
from pathlib import Path

from orchestrator.analysis.merge import lined_up
from orchestrator.errors import InputError, StoreError
from orchestrator.schema.changes import Change
from orchestrator.schema.events import Listener, Notice
from orchestrator.schema.results import Run
from orchestrator.store.baselines import is_nightly, read_night
from orchestrator.store.runs import find_run, iter_runs, list_runs, read_runs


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


def stored_changes(results: Path, runs: Sequence[Run], listen: Listener) -> list[Change]:
    """What `orch nightly` said of each case's latest result, where that is a nightly run's."""
    latest: dict[object, Change] = {}
    for run in runs:
        for result in run.results:
            latest.pop(result.case.key, None)
        if is_nightly(folder := results / run.info.run_id):
            try:
                latest |= {change.key: change for change in read_night(folder).changes}
            except StoreError as error:
                listen(Notice(str(error)))
    return list(latest.values())


def _latest_readable(results: Path, listen: Listener) -> list[Run]:
    paths = list_runs(results)
    if not paths:
        raise InputError(
            f"{results}: no runs here. "
            "Make one with orch run, or name another folder with --results DIR."
        )
    latest = next(iter_runs(reversed(paths), listen), None)
    return [latest] if latest else []

"""Gathering what the page shows beyond the runs themselves: histories and hot loops."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from orchestrator.page.files import check_page_path, save_page
from orchestrator.page.loops import Loops
from orchestrator.page.runs import render_runs_page
from orchestrator.results.merge import lined_up
from orchestrator.results.store.runs import list_runs
from orchestrator.runner.kernel import stored_code
from orchestrator.schema.errors import StoreError
from orchestrator.schema.events import Listener, Notice, Progress
from orchestrator.schema.results import Artifacts, Case, Run
from orchestrator.toolchain.code.loops import HotLoop, hot_loop
from orchestrator.tracking.compare.models import Change
from orchestrator.tracking.history.models import History, RunSummary
from orchestrator.tracking.history.summaries import iter_summaries
from orchestrator.tracking.history.tracks import histories_of
from orchestrator.tracking.nightly.marks import stored_changes
from orchestrator.tracking.nightly.night import Judged

NIGHT_RUNS = 90
"""In a night's history, so that it costs no more in the tenth year than in the first."""
_NUMBERED = re.compile(r" \(\d+\)$")


def write_report_page(path: Path, results: Path, runs: Sequence[Run], listen: Listener) -> None:
    """Their history and objects are sought beside the runs, if all lie in one folder."""
    home = runs[0].home if len({run.home for run in runs}) == 1 else results
    write_page(path, home, runs, stored_changes(runs, listen), listen)


def write_night_page(path: Path, night: Judged, listen: Listener) -> None:
    run, changes = night.run, night.comparison.changes
    write_page(path, run.path.parent, [run], changes, listen, NIGHT_RUNS)
    listen(Notice(f"Wrote {path}"))


def write_page(
    path: Path,
    results: Path,
    runs: Sequence[Run],
    changes: Sequence[Change],
    listen: Listener,
    most_runs: int | None = None,
) -> None:
    """One file about `runs`, with the history in `results` up to the newest of them.

    `most_runs` bounds that history, and with it what is read.
    """
    check_page_path(path)
    runs = lined_up(runs)
    notices: list[str] = []

    def noting(event: Progress | Notice) -> None:
        if isinstance(event, Notice):
            notices.append(event.text)
        listen(event)

    cut_to = most_runs if most_runs and len(list_runs(results)) > most_runs else None
    histories = _histories(iter_summaries(results, noting, cut_to), runs, noting)
    loops = _loops(results, runs)
    save_page(path, render_runs_page(runs, changes, histories, cut_to, loops, notices, listen))


def _histories(
    summaries: Iterable[RunSummary], runs: Sequence[Run], listen: Listener
) -> list[History]:
    def stored_key(case: Case) -> object:
        return _NUMBERED.sub("", case.device), case.key[1:]

    shown = {stored_key(result.case) for run in runs for result in run.results}
    newest = runs[-1].info.started_at
    until_then = (run for run in summaries if run.started_at <= newest)
    return histories_of(until_then, lambda case: stored_key(case) in shown, listen)


def _loops(results: Path, runs: Sequence[Run]) -> Loops:
    builds = {
        result.artifacts.assembly: (result.artifacts, result.build.triple)
        for run in runs
        for result in run.results
        if result.artifacts and result.build
    }
    return {sha256: _loop(results, *build) for sha256, build in builds.items()}


def _loop(results: Path, artifacts: Artifacts, triple: str) -> HotLoop | str:
    try:
        kernel, assembly = stored_code(results, artifacts)
    except (StoreError, OSError):
        return "The assembly is no longer stored: it was pruned, damaged, or left out of a copy."
    loop = hot_loop(assembly, triple, kernel.signature.function)
    return loop or "The code has no loop and no arithmetic of its own."

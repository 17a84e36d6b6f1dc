"""Gathering what the page shows beyond the runs themselves: histories and hot loops."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from pydantic import ValidationError

from orchestrator.page.loops import Loops
from orchestrator.page.runs import render_runs_page
from orchestrator.results.merge import lined_up
from orchestrator.results.store.objects import object_path
from orchestrator.results.store.runs import list_runs
from orchestrator.schema.errors import InputError, OrchError, StoreError
from orchestrator.schema.events import Listener, Notice, Progress
from orchestrator.schema.kernel import Kernel
from orchestrator.schema.results import Artifacts, Case, Run
from orchestrator.system.files import write_atomically
from orchestrator.toolchain.code.loops import HotLoop, hot_loop
from orchestrator.tracking.compare.models import Change
from orchestrator.tracking.history.models import History, RunSummary
from orchestrator.tracking.history.summaries import iter_summaries
from orchestrator.tracking.history.tracks import histories_of

_NUMBERED = re.compile(r" \(\d+\)$")


def check_page_path(path: Path) -> None:
    """For use before long work, so that a mistyped name costs nothing."""
    if path.is_dir():
        raise InputError(f"{path}: this is a folder. Give the page a file's name, as in page.html.")
    nearest = next(folder for folder in path.absolute().parents if folder.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"{path}: cannot write the page in {nearest}. Choose another folder.")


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
    html = render_runs_page(runs, changes, histories, cut_to, loops, notices, listen)
    try:
        write_atomically(path, html.encode(errors="replace"))
    except OSError as error:
        message = f"{path}: cannot write the page ({error.strerror}). Check the path and the disk."
        raise OrchError(message) from error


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
        kernel = Kernel.model_validate_json(object_path(results, artifacts.kernel).read_bytes())
        assembly = object_path(results, artifacts.assembly).read_text(errors="replace")
    except (StoreError, OSError, ValidationError):
        return "The assembly is no longer stored: it was pruned, damaged, or left out of a copy."
    loop = hot_loop(assembly, triple, kernel.signature.function)
    return loop or "The code has no loop and no arithmetic of its own."

"""What the runs up to the page's own say of its cases and boards."""

import re
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestrator.page.dropouts import FirstRun, down_since
from orchestrator.results.store.runs import list_runs
from orchestrator.schema.base import grouped
from orchestrator.schema.case import Case
from orchestrator.schema.events import Listener
from orchestrator.schema.results import Run
from orchestrator.tracking.compare.models import Change
from orchestrator.tracking.history.histories import histories_of
from orchestrator.tracking.history.models import History, RunSummary
from orchestrator.tracking.history.summaries import iter_summaries

_NUMBERED = re.compile(r" \(\d+\)$")


@dataclass(frozen=True)
class Past:
    histories: Mapping[object, History]
    """By the key of each of the page's cases that has one."""
    boards_down: Mapping[str, FirstRun]
    cut_to: int | None
    """The number of runs that were read, if there are more."""


def read_past(
    results: Path,
    runs: Sequence[Run],
    changes: Sequence[Change],
    most_runs: int | None,
    listen: Listener,
) -> Past:
    """Reads the summaries of at most `most_runs` runs in `results`, up to the last of `runs`."""
    cut_to = most_runs if most_runs and len(list_runs(results)) > most_runs else None
    cases = [(change.case, change.old_run_id) for change in changes]
    cases += [(result.case, run.info.run_id) for run in runs for result in run.results]
    boards_down: dict[str, FirstRun] = {}

    def until_then() -> Iterator[RunSummary]:
        nonlocal boards_down
        for summary in iter_summaries(results, listen, cut_to):
            if summary.run_id <= runs[-1].info.run_id:
                boards_down = down_since(boards_down, summary)
                yield summary

    families = {_family(case) for case, _ in cases}
    histories = histories_of(until_then(), lambda case: _family(case) in families, listen)
    return Past(_by_case(histories, cases), boards_down, cut_to)


def _as_stored(case: Case) -> Case:
    """Takes off the number that tells unlike hardware under one name apart."""
    return case.model_copy(update={"device": _NUMBERED.sub("", case.device)})


def _family(case: Case) -> Hashable:
    return _as_stored(case).family, case.llvm


def _by_case(
    histories: Iterable[History], cases: Iterable[tuple[Case, str | None]]
) -> dict[object, History]:
    """Gives each case the history that holds the run named beside it, or else its latest one."""
    by_family = grouped(histories, lambda history: _family(history.case))
    found: dict[object, History] = {}
    for case, run_id in cases:
        key = _as_stored(case).key
        own = [history for history in by_family.get(_family(case), ()) if key in history.keys]
        if len(own) > 1:
            own.sort(key=lambda history: (run_id in history.run_ids, history.run_ids[-1]))
        if own:
            found[case.key] = own[-1]
    return found

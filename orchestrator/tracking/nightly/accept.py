"""`orch accept`: make a known change the baseline, and let go of what is no longer measured."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestrator.results.selection import names_kernel
from orchestrator.results.store.runs import find_run, list_runs, read_run
from orchestrator.schema.case import Case
from orchestrator.schema.errors import InputError, suggest
from orchestrator.schema.events import Listener
from orchestrator.schema.results import Run
from orchestrator.tracking.compare.cases import sides_of
from orchestrator.tracking.compare.models import Change
from orchestrator.tracking.nightly.baselines import (
    Baselines,
    Pin,
    mark_run,
    pin_of,
    toolchains_by_family,
)
from orchestrator.tracking.nightly.verdicts import is_nightly, read_night


@dataclass(frozen=True)
class Accepted:
    path: Path
    moved: list[Case]
    """The cases whose baseline this run now is."""
    dropped: list[Case]
    """The cases that were not measured, and no longer have a baseline."""
    failing: int
    """How many of the chosen cases failed. They keep their baselines, and their alarms."""


def accept_run(
    ref: str | None,
    results: Path,
    only: Mapping[str, Sequence[str]],
    everything: bool,
    note: str | None,
    listen: Listener,
) -> Accepted:
    """Accepts the cases whose fields have the values in `only`.

    Of a night, just the alarms are taken, so that other cases' small losses keep adding up.
    """
    run = read_run(_chosen_run(ref, results), listen)
    changes = read_night(run.path).changes if is_nightly(run.path) else None
    sides = [side for side in sides_of(run) if side.is_timed]
    missing = [change for change in changes or () if change.alarm and change.is_missing]
    failing = [r.case for r in run.results if r.status not in ("ok", "skipped")]
    if not (sides or missing):
        raise InputError(f"{run.path}: no case has a good result to accept. Choose another run.")
    is_chosen = _chooser(run, [*(side.result.case for side in sides), *missing], only)
    sides = [side for side in sides if is_chosen(side.result.case)]
    missing = list(filter(is_chosen, missing))
    if changes is not None and not everything:
        alarms = {change.key for change in changes if change.needs_attention}
        sides = [side for side in sides if side.result.case.key in alarms]
    mark_run(run, _baselines_of(missing, run, results), "dropped", note)
    mark_run(run, map(pin_of, sides), "accepted", note)
    return Accepted(
        run.path,
        moved=[side.result.case for side in sides],
        dropped=[change.case for change in missing],
        failing=sum(map(is_chosen, failing)),
    )


def _chosen_run(ref: str | None, results: Path) -> Path:
    nights = (run for run in reversed(list_runs(results)) if is_nightly(run))
    path = (find_run(results, ref) if ref else next(nights, find_run(results, "latest"))).resolve()
    if path.parent != results.resolve():
        raise InputError(f"{path} is not in {results}. Copy it there, or give --results DIR.")
    return path


def _chooser(
    run: Run, cases: Sequence[Case], only: Mapping[str, Sequence[str]]
) -> Callable[[Case], bool]:
    """Returns the test for the cases that `only` names. A name that none has is an error."""
    chosen: dict[str, set[str]] = {}
    for field, wanted in only.items():
        known = {getattr(case, field) for case in cases}
        is_named = names_kernel if field == "kernel" else operator.eq
        for name in wanted:
            if not (found := {each for each in known if is_named(name, each)}):
                raise InputError(
                    f"{run.path.name} has no good result for {field} '{name}'. "
                    f"{suggest(name, known)}"
                )
            chosen.setdefault(field, set()).update(found)
    return lambda case: all(getattr(case, field) in own for field, own in chosen.items())


def _baselines_of(missing: Sequence[Change], run: Run, results: Path) -> list[Pin]:
    """Returns every baseline that would raise these alarms again.

    That spares those of the toolchains with which the run did measure the case.
    """
    baselines = Baselines.read(results)
    measured = [result.case for result in run.results if result.status != "skipped"]
    toolchains = toolchains_by_family(measured)
    return [
        baseline.pin
        for change in missing
        for baseline in baselines.of_job(change)
        if change.presence == "gone"
        or baseline.pin.case.llvm == change.llvm
        or baseline.pin.case.llvm not in toolchains.get(change.family, ())
    ]

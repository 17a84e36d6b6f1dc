"""`orch accept`: make a known change the baseline, and let go of what is no longer measured."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestrator.results.selection import names_kernel
from orchestrator.results.store.runs import find_run, list_runs, read_run
from orchestrator.schema.base import grouped
from orchestrator.schema.case import Case
from orchestrator.schema.errors import InputError, suggest
from orchestrator.schema.events import Listener
from orchestrator.schema.results import Run
from orchestrator.tracking.compare.cases import sides_of
from orchestrator.tracking.nightly.commands import Command
from orchestrator.tracking.nightly.marks import pin_of, record
from orchestrator.tracking.nightly.verdicts import Missed, is_nightly, read_night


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
    night = read_night(run.path) if is_nightly(run.path) else None
    changes = night.changes if night else ()
    sides = [side for side in sides_of(run) if side.is_timed]
    missing = [change for change in changes if change.alarm and change.is_missing]
    failing = [r.case for r in run.results if r.status not in ("ok", "skipped")]
    if not (sides or missing):
        raise InputError(f"{run.path}: no case has a good result to accept. Choose another run.")
    is_chosen = _chooser(run, [*(side.result.case for side in sides), *missing], only)
    sides = [side for side in sides if is_chosen(side.result.case)]
    missing = list(filter(is_chosen, missing))
    if night and not everything:
        # A case that failed in the night and was resumed since has not been judged.
        alarms = {each.key for each in changes if each.needs_attention and each.status == "ok"}
        sides = [side for side in sides if side.result.case.key in alarms]
    missed = night.missed if night else ()
    _drop(results, [each for each in missed if is_chosen(each.pin.case)], run, note)
    record(results, "accepted", run.path.name, map(pin_of, sides), Command.of(run.info), note)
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
            found = {name} if name in known else {each for each in known if is_named(name, each)}
            if not found:
                raise InputError(
                    f"{run.path.name} has no good result for {field} '{name}'. "
                    f"{suggest(name, known)}"
                )
            chosen.setdefault(field, set()).update(found)
    return lambda case: all(getattr(case, field) in own for field, own in chosen.items())


def _drop(results: Path, missed: Sequence[Missed], run: Run, note: str | None) -> None:
    claims = [(command, each.pin) for each in missed for command in each.commands]
    for own in grouped(claims, lambda claim: claim[0].model_dump_json()).values():
        record(results, "dropped", run.path.name, (pin for _, pin in own), own[0][0], note)

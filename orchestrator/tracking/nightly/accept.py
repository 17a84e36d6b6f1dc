"""Moving baselines: by `orch nightly` for a first or a faster result, and by `orch accept`."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

from orchestrator.results.store.runs import find_run, list_runs, read_run
from orchestrator.schema.errors import InputError, suggest
from orchestrator.schema.events import Listener
from orchestrator.schema.results import Case
from orchestrator.tracking.compare.cases import Side, sides_of
from orchestrator.tracking.nightly.baselines import can_be_baseline, pin_of
from orchestrator.tracking.nightly.marks import add_mark, is_nightly, read_night
from orchestrator.tracking.nightly.models import Cause, Mark


def pin(run: Path, sides: Sequence[Side], cause: Cause, note: str | None = None) -> None:
    if sides:
        pins = tuple(map(pin_of, sides))
        mark = Mark(made_at=datetime.now(UTC), cause=cause, note=note, run=run.name, pins=pins)
        add_mark(run.parent, mark)


def accept_run(
    ref: str | None,
    results: Path,
    only: Mapping[str, Sequence[str]],
    everything: bool,
    note: str | None,
    listen: Listener,
) -> tuple[Path, list[Case]]:
    """`only` holds the wanted values of a case's fields.

    Of a nightly run just the alarms are taken, so that other cases' small losses keep adding up.
    """
    nights = (run for run in reversed(list_runs(results)) if is_nightly(run))
    path = (find_run(results, ref) if ref else next(nights, find_run(results, "latest"))).resolve()
    if path.parent != results.resolve():
        raise InputError(f"{path} is not in {results}. Copy it there, or give --results DIR.")
    sides = [side for side in sides_of(read_run(path, listen)) if can_be_baseline(side)]
    if not sides:
        raise InputError(f"{path}: no case has a time from real hardware. Choose another run.")
    for field, wanted in only.items():
        known = {getattr(side.result.case, field) for side in sides}
        if unknown := next((name for name in wanted if name not in known), None):
            raise InputError(
                f"{path.name} has no good result for {field} '{unknown}'. {suggest(unknown, known)}"
            )
        sides = [side for side in sides if not wanted or getattr(side.result.case, field) in wanted]
    if is_nightly(path) and not everything:
        alarms = {change.key for change in read_night(path).changes if change.needs_attention}
        sides = [side for side in sides if side.result.case.key in alarms]
    pin(path, sides, "accepted", note)
    return path, [side.result.case for side in sides]

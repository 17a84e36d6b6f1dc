"""What `orch nightly` remembers: each night's verdicts, and each case's baseline.

A baseline stays put however many nights pass, so small losses add up.
"""

import operator
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AwareDatetime, StringConstraints

from orchestrator.devices.hardware import hardware_of, unlike_hardware
from orchestrator.results.selection import names_kernel
from orchestrator.results.store.documents import read_document, write_document
from orchestrator.results.store.migrations import STEPS
from orchestrator.results.store.runs import find_run, list_runs, read_run, runs_by_id
from orchestrator.schema.base import Model, grouped
from orchestrator.schema.errors import InputError, StoreError, suggest
from orchestrator.schema.events import Listener, Notice
from orchestrator.schema.results import Case, Run, new_run_id, not_before
from orchestrator.tracking.compare.cases import Side, sides_of, without_llvm
from orchestrator.tracking.compare.models import Change

Cause = Literal["first", "improved", "accepted"]


class Pin(Model):
    case: Case
    hardware: dict[str, str]
    """Two controllers may give one name to unlike devices, and each keeps its own baseline."""


class Mark(Model):
    """Makes one run the baseline of some cases. Marks are only ever added, so copies merge."""

    format_version: Literal[2] = 2
    made_at: AwareDatetime
    """After that of every mark before it, whatever the clock said."""
    cause: Cause
    note: str | None = None
    run: Annotated[str, StringConstraints(pattern=r"^[^/.][^/]*$")]
    """The name of its folder."""
    pins: tuple[Pin, ...]


class Night(Model):
    """Kept in the folder of the run that it judges."""

    format_version: Literal[2] = 2
    threshold: float
    changes: tuple[Change, ...]


STEPS[Mark, 1] = STEPS[Night, 1] = lambda document: document.update(format_version=2)

_MARKS = "baselines"
_NIGHT = "verdicts.json"


def add_mark(results: Path, mark: Mark) -> None:
    write_document(results / _MARKS / f"{new_run_id(mark.made_at)}-{mark.cause}.json", mark)


def read_marks(results: Path) -> list[Mark]:
    """A damaged one is an error: passing over it would move baselines unnoticed."""
    paths = sorted((results / _MARKS).glob("[!.]*.json"))
    try:
        return [read_document(path, Mark) for path in paths]
    except StoreError as error:
        raise StoreError(
            f"{error}\nIt records baselines. If it is lost, delete it: its cases then go back to "
            "an earlier baseline, or start afresh."
        ) from None


def save_night(run: Path, night: Night) -> None:
    write_document(run / _NIGHT, night)


def is_nightly(run: Path) -> bool:
    return (run / _NIGHT).is_file()


def read_night(run: Path) -> Night:
    return read_document(run / _NIGHT, Night)


def stored_changes(runs: Sequence[Run], listen: Listener) -> list[Change]:
    """What `orch nightly` said of each case's latest result, where that is a nightly run's."""
    latest: dict[object, Change] = {}
    for run in runs:
        for result in run.results:
            latest.pop(result.case.key, None)
        if is_nightly(run.path):
            try:
                latest |= {change.key: change for change in read_night(run.path).changes}
            except StoreError as error:
                listen(Notice(str(error)))
    return list(latest.values())


@dataclass(frozen=True)
class Baseline:
    pin: Pin
    mark: Mark


class Baselines:
    def __init__(self, marks: Iterable[Mark]) -> None:
        """Of two `first` marks, as merged folders have, the earlier holds. Others overrule."""
        current: dict[object, Baseline] = {}
        for mark in sorted(marks, key=lambda mark: mark.made_at):
            for pin in mark.pins:
                key = pin.case.key, tuple(sorted(pin.hardware.items()))
                if mark.cause != "first" or key not in current:
                    current[key] = Baseline(pin, mark)
        newest_first = sorted(current.values(), key=lambda each: each.mark.made_at, reverse=True)
        self._by_case = grouped(newest_first, lambda each: without_llvm(each.pin.case))

    def __iter__(self) -> Iterator[Baseline]:
        return (baseline for group in self._by_case.values() for baseline in group)

    def of(self, side: Side, toolchains: Container[str]) -> Baseline | None:
        """A toolchain with no baseline inherits that of one no longer among `toolchains`."""
        case, hardware = side.result.case, pin_of(side).hardware
        alike = [
            b for b in self.on_any_hardware(case) if not unlike_hardware(b.pin.hardware, hardware)
        ]
        own = (each for each in alike if each.pin.case.llvm == case.llvm)
        inherited = (each for each in alike if each.pin.case.llvm not in toolchains)
        return next(own, None) or next(inherited, None)

    def on_any_hardware(self, case: Case) -> list[Baseline]:
        """Newest first, of any toolchain."""
        return self._by_case.get(without_llvm(case), [])


def folder_of(results: Path, name: str) -> Path:
    """Where the run that a mark names is now. A renamed one is known by its id."""
    return (
        results / name
        if (results / name).exists()
        else runs_by_id(results).get(name, [results / name])[0]
    )


def pin_of(side: Side) -> Pin:
    return Pin(case=side.result.case, hardware=hardware_of(side.device) if side.device else {})


def can_be_baseline(side: Side) -> bool:
    return bool(side.instructions) if side.result.emulated else side.is_timed


def pin(run: Path, sides: Sequence[Side], cause: Cause, note: str | None = None) -> None:
    if sides:
        pins = tuple(map(pin_of, sides))
        made_at = not_before(datetime.now(UTC), (mark.made_at for mark in read_marks(run.parent)))
        mark = Mark(made_at=made_at, cause=cause, note=note, run=run.name, pins=pins)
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
        raise InputError(
            f"{path}: no case has a time from real hardware or a count of instructions. "
            "Choose another run."
        )
    for field, wanted in only.items():
        known = {getattr(side.result.case, field) for side in sides}
        is_named = names_kernel if field == "kernel" else operator.eq
        found = {name: {each for each in known if is_named(name, each)} for name in wanted}
        if unknown := next((name for name in wanted if not found[name]), None):
            raise InputError(
                f"{path.name} has no good result for {field} '{unknown}'. {suggest(unknown, known)}"
            )
        chosen = set().union(*found.values()) or known
        sides = [side for side in sides if getattr(side.result.case, field) in chosen]
    if is_nightly(path) and not everything:
        alarms = {change.key for change in read_night(path).changes if change.needs_attention}
        sides = [side for side in sides if side.result.case.key in alarms]
    pin(path, sides, "accepted", note)
    return path, [side.result.case for side in sides]

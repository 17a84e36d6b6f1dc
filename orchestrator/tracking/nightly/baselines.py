"""Each case's baseline, and the marks in the results folder that it is worked out from.

A baseline stays put however many nights pass, so small losses add up.
"""

from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AwareDatetime, StringConstraints

from orchestrator.devices.hardware import hardware_of, unlike_hardware
from orchestrator.results.store.documents import read_document, write_document
from orchestrator.results.store.runs import read_info, runs_by_id
from orchestrator.schema.base import Model, grouped
from orchestrator.schema.case import Case, does_same_job
from orchestrator.schema.errors import StoreError
from orchestrator.schema.results import Run, new_run_id, not_before
from orchestrator.tracking.compare.cases import Side
from orchestrator.tracking.nightly.commands import Command

Cause = Literal["first", "improved", "counted", "accepted", "measured", "dropped"]
"""The first four make a run the baseline; `counted` where the old one had no exact count.

`measured` notes that a further command measures a baseline's case, and `dropped` ends a baseline.
"""

_MARKS = "baselines"


class Pin(Model):
    case: Case
    hardware: dict[str, str]
    """Two controllers may give one name to unlike devices, and each keeps its own baseline."""

    @property
    def key(self) -> tuple[object, ...]:
        return self.case.key, tuple(sorted(self.hardware.items()))


class Mark(Model):
    """One event in some cases' baselines. Marks are only ever added, so copies merge."""

    format_version: Literal[3] = 3
    made_at: AwareDatetime
    """After that of every mark before it, whatever the clock said."""
    cause: Cause
    note: str | None = None
    run: Annotated[str, StringConstraints(pattern=r"^[^/.][^/]*$")]
    """The name of its folder."""
    pins: tuple[Pin, ...]
    command: Command | None = None
    """That of the run. In formats 1 and 2, only the run itself has it."""


def add_mark(results: Path, mark: Mark) -> None:
    write_document(results / _MARKS / f"{new_run_id(mark.made_at)}-{mark.cause}.json", mark)


def read_marks(results: Path) -> list[Mark]:
    """Reads them all. A damaged one is an error: passing over it would move baselines unnoticed."""
    paths = sorted((results / _MARKS).glob("[!.]*.json"))
    try:
        return [read_document(path, Mark) for path in paths]
    except StoreError as error:
        raise StoreError(
            f"{error}\nIt records baselines. If it is lost, delete it: its cases then go back to "
            "an earlier baseline, or start afresh."
        ) from None


def mark_run(run: Run, pins: Iterable[Pin], cause: Cause, note: str | None = None) -> None:
    """Adds a mark for these pins to the run's results folder, unless there are none."""
    if distinct := tuple({pin.key: pin for pin in pins}.values()):
        results = run.path.parent
        mark = Mark(
            made_at=not_before(datetime.now(UTC), (each.made_at for each in read_marks(results))),
            cause=cause,
            note=note,
            run=run.path.name,
            pins=distinct,
            command=Command.of(run.info),
        )
        add_mark(results, mark)


def pin_of(side: Side) -> Pin:
    return Pin(case=side.result.case, hardware=hardware_of(side.device) if side.device else {})


@dataclass(eq=False)
class Baseline:
    pin: Pin
    mark: Mark
    commands: list[Command] = field(default_factory=list)
    """Those that have measured its case."""

    def add_commands(self, commands: Iterable[Command | None]) -> None:
        for command in commands:
            if command and command not in self.commands:
                self.commands.append(command)


class Baselines:
    def __init__(self, marks: Iterable[Mark]) -> None:
        """Applies the marks in order. Of two `first` ones in a merged folder, the earlier holds."""
        self._by_family: dict[object, dict[object, Baseline]] = {}
        for mark in sorted(marks, key=lambda mark: mark.made_at):
            for pin in mark.pins:
                self._apply(mark, pin)

    @classmethod
    def read(cls, results: Path) -> "Baselines":
        """Reads a folder's baselines. One from an older format takes its command from its run."""
        baselines = cls(read_marks(results))
        older = (each for each in baselines if each.mark.command is None)
        for name, own in grouped(older, lambda each: each.mark.run).items():
            with suppress(StoreError):
                command = Command.of(read_info(folder_of(results, name)))
                for baseline in own:
                    baseline.add_commands([command])
        return baselines

    def __iter__(self) -> Iterator[Baseline]:
        return (baseline for family in self._by_family.values() for baseline in family.values())

    def of_job(self, case: Case) -> list[Baseline]:
        """Returns those of a case's job, on any hardware and with any toolchain. Newest first."""
        family = self._by_family.get(case.family, {}).values()
        alike = [each for each in family if does_same_job(each.pin.case, case)]
        return sorted(
            alike, key=lambda b: (b.mark.made_at, b.pin.case.params == case.params), reverse=True
        )

    def candidates(self, pin: Pin, toolchains: Container[str], command: Command) -> list[Baseline]:
        """Returns those that a case could be judged by, the one to use first.

        A toolchain inherits the baseline of one that is no longer among the case's `toolchains`.
        Where jobs with other tuned values share the folder, each keeps to its own baseline.
        """
        llvm = pin.case.llvm
        usable = [
            each
            for each in self.of_job(pin.case)
            if not unlike_hardware(each.pin.hardware, pin.hardware)
            and (each.pin.case.llvm == llvm or each.pin.case.llvm not in toolchains)
        ]

        def distance(baseline: Baseline) -> tuple[bool, bool]:
            is_own = any(earlier.builds_like(command) for earlier in baseline.commands)
            return baseline.pin.case.llvm != llvm, not is_own

        return sorted(usable, key=distance)

    def _apply(self, mark: Mark, pin: Pin) -> None:
        family = self._by_family.setdefault(pin.case.family, {})
        known = family.get(pin.key)
        if mark.cause == "dropped":
            family.pop(pin.key, None)
        elif mark.cause == "measured" or (mark.cause == "first" and known):
            if known:
                known.add_commands([mark.command])
        else:
            baseline = Baseline(pin, mark)
            for key, earlier in list(family.items()):
                if key == pin.key or _is_replaced(earlier, baseline):
                    baseline.add_commands(family.pop(key).commands)
            baseline.add_commands([mark.command])
            family[pin.key] = baseline


def _is_replaced(earlier: Baseline, later: Baseline) -> bool:
    """Whether a baseline with other tuned values has served its last command."""
    old, new, command = earlier.pin, later.pin, later.mark.command
    if not (command and earlier.commands and does_same_job(old.case, new.case)):
        return False
    is_alike = (old.case.llvm, old.hardware) == (new.case.llvm, new.hardware)
    return is_alike and all(each.builds_like(command) for each in earlier.commands)


def folder_of(results: Path, name: str) -> Path:
    """Returns where the run that a mark names is now. A renamed one is known by its id."""
    if (results / name).exists():
        return results / name
    return runs_by_id(results).get(name, [results / name])[0]


def toolchains_by_family(cases: Sequence[Case]) -> dict[object, set[str]]:
    return {
        family: {case.llvm for case in own}
        for family, own in grouped(cases, lambda case: case.family).items()
    }

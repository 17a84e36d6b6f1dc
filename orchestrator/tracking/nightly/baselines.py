"""Each case's baseline, as it follows from the marks in the results folder.

There is a baseline for each job, kind of hardware, toolchain and setup of the command. One that is
met for the first time adopts another's, if it can. A baseline stays put however many nights pass,
so small losses add up.
"""

from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from pathlib import Path

from orchestrator.devices.hardware import unlike_hardware
from orchestrator.results.store.runs import read_info, runs_by_id
from orchestrator.schema.base import grouped
from orchestrator.schema.case import Case, does_same_job
from orchestrator.schema.errors import StoreError
from orchestrator.tracking.nightly.commands import Command
from orchestrator.tracking.nightly.marks import Mark, Pin, read_marks


@dataclass(eq=False)
class Baseline:
    pin: Pin
    run: str
    """The name of the folder that holds it."""
    made_at: datetime
    commands: list[Command]
    """Those that measure its case. They have one setup, and may choose other kernels."""

    def is_for(self, command: Command | None) -> bool:
        """Whether it belongs to a command's setup."""
        if command is None:
            return not self.commands
        return any(earlier.has_same_setup(command) for earlier in self.commands)


class Baselines:
    def __init__(self, marks: Iterable[Mark]) -> None:
        self._by_family: dict[object, list[Baseline]] = {}
        for mark in sorted(marks, key=lambda mark: mark.made_at):
            for pin in mark.pins:
                self._apply(mark, pin)

    @classmethod
    def read(cls, results: Path) -> "Baselines":
        """Reads a folder's baselines. A mark of an older format takes its command from its run."""

        @cache
        def command_of(run: str) -> Command | None:
            with suppress(StoreError):
                return Command.of(read_info(folder_of(results, run)))
            return None

        return cls(
            mark.model_copy(update={"command": mark.command or command_of(mark.run)})
            for mark in read_marks(results)
        )

    def __iter__(self) -> Iterator[Baseline]:
        return (baseline for family in self._by_family.values() for baseline in family)

    def of_job(self, case: Case) -> list[Baseline]:
        """Returns all those of a case's job, the newest first."""
        family = self._by_family.get(case.family, ())
        alike = (each for each in family if does_same_job(each.pin.case, case))
        return sorted(alike, key=lambda each: each.made_at, reverse=True)

    def candidates(self, pin: Pin, toolchains: Container[str], command: Command) -> list[Baseline]:
        """Returns those that a case could be judged by, the one to use first.

        That of another toolchain serves only once it is not among the case's `toolchains`.
        """
        usable = [
            each
            for each in self.of_job(pin.case)
            if not unlike_hardware(each.pin.hardware, pin.hardware)
            and (each.pin.toolchain == pin.toolchain or each.pin.toolchain not in toolchains)
        ]

        def distance(each: Baseline) -> tuple[bool, ...]:
            has_other_params = each.pin.case.params != pin.case.params
            return not each.is_for(command), each.pin.toolchain != pin.toolchain, has_other_params

        return sorted(usable, key=distance)

    def _apply(self, mark: Mark, pin: Pin) -> None:
        family = self._by_family.setdefault(pin.case.family, [])
        alike = [each for each in family if _is_alike(each.pin, pin)]
        if mark.cause == "dropped":
            for each in (each for each in alike if mark.command in each.commands):
                each.commands = [own for own in each.commands if own != mark.command]
                if not each.commands:
                    family.remove(each)
            return
        own = [each for each in alike if each.is_for(mark.command)]
        same_case = [each for each in alike if each.pin.case.params == pin.case.params]
        baseline = Baseline(pin, mark.run, mark.made_at, _commands_of(own, mark.command))
        if earlier := _outranking(mark, own, same_case):
            baseline.pin, baseline.run = earlier.pin, earlier.run
        if mark.cause not in ("first", "adopted"):
            # What is accepted or gained for a case holds for every command that measures it.
            for each in same_case:
                each.pin, each.run, each.made_at = pin, mark.run, mark.made_at
        family[:] = [*(each for each in family if each not in own), baseline]


def _outranking(
    mark: Mark, own: Sequence[Baseline], same_case: Sequence[Baseline]
) -> Baseline | None:
    """Returns the baseline that holds against a mark made without it, as in merged folders."""
    if mark.cause == "first":
        return next(iter(own or same_case), None)
    if mark.cause == "adopted" and all(each.run != mark.run for each in own):
        return next(iter(own), None)
    return None


def _is_alike(first: Pin, second: Pin) -> bool:
    """Whether two pins are for one job, toolchain and kind of hardware."""
    if first.toolchain != second.toolchain or unlike_hardware(first.hardware, second.hardware):
        return False
    return does_same_job(first.case, second.case)


def _commands_of(replaced: Sequence[Baseline], command: Command | None) -> list[Command]:
    """Returns the commands of the baselines that a new one replaces, with its own."""
    commands = [each for baseline in replaced for each in baseline.commands]
    if command is None:
        return commands
    return [*(each for each in commands if each != command and not each.is_same(command)), command]


def folder_of(results: Path, name: str) -> Path:
    """Returns where the run that a mark names is now. A renamed one is known by its id."""
    if (results / name).exists():
        return results / name
    return runs_by_id(results).get(name, [results / name])[0]


def toolchains_by_family(cases: Sequence[Case]) -> dict[object, set[str]]:
    by_family = grouped(cases, lambda case: case.family)
    return {family: {case.llvm for case in own} for family, own in by_family.items()}

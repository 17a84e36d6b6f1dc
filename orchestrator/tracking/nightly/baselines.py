"""Each case's baseline. It stays put however many nights pass, so small losses add up."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from orchestrator.results.descriptions import hardware_of, unlike_hardware
from orchestrator.results.store.runs import find_run, list_runs, read_run
from orchestrator.schema.base import grouped
from orchestrator.schema.errors import InputError, suggest
from orchestrator.schema.events import Listener
from orchestrator.schema.results import Case
from orchestrator.tracking.compare.cases import Side, sides_of, without_llvm
from orchestrator.tracking.nightly.marks import Cause, Mark, Pin, add_mark, is_nightly, read_night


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


def pin_of(side: Side) -> Pin:
    return Pin(case=side.result.case, hardware=hardware_of(side.device) if side.device else {})


def can_be_baseline(side: Side) -> bool:
    return side.is_timed and not side.result.emulated and side.device is not None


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

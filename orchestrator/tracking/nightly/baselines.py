"""Each case's baseline. It stays put however many nights pass, so small losses add up."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass

from orchestrator.results.merge import hardware_of
from orchestrator.schema.results import Case
from orchestrator.tracking.compare.cases import Side, unlike_hardware, without_llvm
from orchestrator.tracking.nightly.models import Mark, Pin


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
        self._by_case: dict[object, list[Baseline]] = defaultdict(list)
        for baseline in sorted(current.values(), key=lambda each: each.mark.made_at, reverse=True):
            self._by_case[without_llvm(baseline.pin.case)].append(baseline)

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

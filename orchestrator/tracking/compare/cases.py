"""Which case of one run stands against which of another, and when none may."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from orchestrator.devices.hardware import hardware_of, unlike_hardware
from orchestrator.results.statistics import exact_count
from orchestrator.results.store.parts import as_part
from orchestrator.schema.base import grouped, params_text
from orchestrator.schema.errors import InputError
from orchestrator.schema.results import Case, CaseResult, DeviceRecord, Run


@dataclass(frozen=True)
class Side:
    run: Run
    result: CaseResult

    @property
    def device(self) -> DeviceRecord | None:
        return self.run.device_of(self.result)

    @property
    def is_timed(self) -> bool:
        return self.result.is_timed and not self.doubt

    @property
    def instructions(self) -> int | None:
        return exact_count(self.result.launches) if self.is_timed else None

    @property
    def doubt(self) -> str | None:
        return self.run.doubt_about(self.result)


@dataclass(frozen=True)
class Pair:
    old: Side
    new: Side

    @property
    def is_identical(self) -> bool:
        old, new = self.old.result.build, self.new.result.build
        return bool(old and new and old.object_sha256 == new.object_sha256)

    @property
    def boards(self) -> tuple[str | None, str | None]:
        return self.old.result.member, self.new.result.member

    @property
    def code(self) -> Hashable:
        """Equal for variants of one kernel that had the same code as each other on both sides."""
        old, new, case = self.old.result.artifacts, self.new.result.artifacts, self.new.result.case
        variant = (old.code, new.code) if old and new else case.variant
        return self.old.run.info.run_id, case.model_copy(update={"variant": ""}).key, variant


Match = tuple[Side | None, Side | None]
"""Old and new. A case that is new or gone lacks one."""

_KEYS: dict[str, Callable[[Case], str]] = {
    "device": lambda case: case.device,
    "kernel": lambda case: case.kernel,
    "dtype": lambda case: case.dtype or "none",
    "threads": lambda case: str(case.threads),
    "params": lambda case: params_text(dict(sorted(case.params.items()))) or "none",
    "variant": lambda case: case.variant,
    "llvm": lambda case: case.llvm,
}


def sides_of(run: Run) -> list[Side]:
    return [Side(run, result) for result in run.results]


def without_llvm(case: Case) -> tuple[object, ...]:
    return case.key[:-1]


def match_cases(old: Sequence[Side], new: Sequence[Side]) -> list[Match]:
    """A case built by one toolchain on each side is the same case, whatever they are called."""
    old, new = _in_parts_of(old, new), _in_parts_of(new, old)
    counts = [Counter(without_llvm(side.result.case) for side in sides) for sides in (old, new)]

    def identity(side: Side) -> tuple[object, ...]:
        loose = without_llvm(side.result.case)
        return loose if counts[0][loose] == counts[1][loose] == 1 else side.result.case.key

    left = {identity(side): side for side in old}
    matches: list[Match] = [(left.pop(identity(side), None), side) for side in new]
    return [*matches, *((side, None) for side in left.values())]


def _in_parts_of(sides: Sequence[Side], others: Sequence[Side]) -> list[Side]:
    """A program that failed as a whole did so in each benchmark that the other run has of it."""
    reported = (side.result for side in others if side.result.part)
    parts = grouped(reported, lambda result: without_llvm(result.planned_case))
    spread = []
    for side in sides:
        known = () if side.result.is_timed else parts.get(without_llvm(side.result.case), ())
        names = dict.fromkeys(each.part for each in known)
        spread += [Side(side.run, as_part(side.result, name)) for name in names] or [side]
    return spread


def refuse_unlike(old: Run, new: Run, matches: Sequence[Match]) -> None:
    names = f"Runs {old.info.run_id} and {new.info.run_id}"
    for name, record in new.devices.items():
        before = old.devices.get(name)
        if before and (unlike := unlike_hardware(hardware_of(before), hardware_of(record))):
            raise InputError(
                f"{names} are unlike: on {name}, {unlike}. Compare runs of the same hardware, "
                "or see these side by side with orch report."
            )
    if not any(before and after for before, after in matches):
        raise InputError(
            f"{names} are unlike: {_unlike_cases(old, new)}. Compare runs that share a case, "
            "or see these side by side with orch report."
        )


def _unlike_cases(old: Run, new: Run) -> str:
    for key, value_of in _KEYS.items():
        before, after = ({value_of(each.case) for each in run.results} for run in (old, new))
        if before.isdisjoint(after):
            return f"{key} was {', '.join(sorted(before))} and is {', '.join(sorted(after))}"
    first = (" / ".join(of(run.results[0].case) for of in _KEYS.values()) for run in (old, new))
    return "no case is in both; the first was {} and is {}".format(*first)

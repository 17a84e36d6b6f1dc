"""A program that reports several benchmarks is stored as one result, and read as one for each."""

from collections.abc import Iterator, Sequence

from orchestrator.schema.base import grouped
from orchestrator.schema.results import CaseResult


def in_parts(results: Sequence[CaseResult]) -> Iterator[CaseResult]:
    """A variant that failed did so in each benchmark that its device's other variants report."""
    parts: dict[object, dict[str | None, None]] = {}
    for result in results:
        if any(names := _names_in(result)):
            own = parts.setdefault((result.case.device, result.case.benchmark), {})
            own.update(dict.fromkeys(names))
    for result in results:
        known = parts.get((result.case.device, result.case.benchmark))
        if not known:
            yield result
            continue
        launches = grouped(result.launches, lambda launch: launch.part)
        baselines = grouped(result.baseline_launches, lambda launch: launch.part)
        for part in _names_in(result) or known:
            fields: dict[str, object] = {
                "launches": tuple(launches.get(part, ())),
                "baseline_launches": tuple(baselines.get(part, ())),
            }
            if reason := result.skipped_parts.get(part or ""):
                fields |= {"status": "skipped", "message": reason, "check": None, "warnings": ()}
            yield as_part(result, part).model_copy(update=fields)


def _names_in(result: CaseResult) -> list[str | None]:
    return [*dict.fromkeys(launch.part for launch in result.launches), *result.skipped_parts]


def as_part(result: CaseResult, part: str | None) -> CaseResult:
    if part is None:
        return result
    case = result.case.model_copy(update={"kernel": f"{result.case.kernel}/{part}"})
    return result.model_copy(update={"case": case, "part": part})

"""The times that a program reports of itself."""

import re
from collections.abc import Sequence
from math import isfinite
from statistics import median
from typing import Literal

from pydantic import BaseModel, ValidationError

from orchestrator.kinds.program.models import UNITS_NS, Timing
from orchestrator.schema.base import grouped
from orchestrator.schema.errors import first_problem
from orchestrator.schema.metrics import CPU_TIME
from orchestrator.schema.results import Launch, Status

MAX_PARTS = 1000
# Times are stored as whole nanoseconds of a batch, so a short one stands for this many calls.
_SHORT_NS, _SHORT_CALLS = 1e4, 10_000


class TimeError(Exception):
    def __init__(self, message: str, status: Status = "invalid_output") -> None:
        super().__init__(message)
        self.status = status


class _Entry(BaseModel):
    """Of Google Benchmark's JSON, which has many more keys."""

    name: str
    run_name: str | None = None
    aggregate_name: str | None = None
    iterations: int = 1
    real_time: float = 0.0
    cpu_time: float = 0.0
    time_unit: Literal["ns", "us", "ms", "s"] = "ns"
    error_occurred: bool = False
    error_message: str = ""
    skipped: bool = False


class _Report(BaseModel):
    benchmarks: list[_Entry]


def of_google_benchmark(report: bytes) -> list[Launch]:
    """Each benchmark's real time for one iteration: its repetitions', or else their median."""
    if not report:
        raise TimeError(
            "it wrote no report. Check that it is a Google Benchmark program that passes its "
            "arguments on, and that some benchmark is chosen."
        )
    try:
        entries = _Report.model_validate_json(report).benchmarks
    except ValidationError as error:
        raise TimeError(f"its report is not Google Benchmark's ({first_problem(error)}).") from None
    if failed := next((each for each in entries if each.error_occurred), None):
        raise TimeError(f"{failed.name} reported an error: {failed.error_message}", "wrong_answer")
    timed = (e for e in entries if not e.skipped and e.aggregate_name in (None, "median"))
    launches = []
    for name, own in grouped(timed, lambda each: each.run_name or each.name).items():
        own = [each for each in own if each.aggregate_name is None] or own
        times = [each.real_time * UNITS_NS[each.time_unit] for each in own]
        cpu_ns = median(each.cpu_time * UNITS_NS[each.time_unit] for each in own)
        metrics = {CPU_TIME.name: max(cpu_ns, 0.0)}
        launches.append(_launch(name, times).model_copy(update={"metrics": metrics}))
    return _checked(launches, "it ran no benchmark. Check its --benchmark_filter.")


def by_pattern(timing: Timing, text: str) -> list[Launch]:
    """Several matches with one name are one launch's batches."""
    matches = [each.groupdict() for each in re.finditer(timing.pattern, text, re.MULTILINE)]
    launches = []
    for name, own in grouped(matches, lambda each: (each.get("name") or "").strip()).items():
        times = [_number(each["value"] or "") * timing.unit_ns for each in own]
        sums = " ".join(each["check"] for each in own if each.get("check"))
        launches.append(_launch(name or None, times).model_copy(update={"checksum": sums or None}))
    return _checked(launches, f"nothing that it printed matches '{timing.pattern}'.")


def _number(text: str) -> float:
    try:
        return float(text.rstrip("."))
    except ValueError:
        raise TimeError(f"the pattern's value is {text[:40]!r}, which is no number.") from None


def _launch(part: str | None, times_ns: Sequence[float]) -> Launch:
    if not all(isfinite(ns) and 0 < ns < 1e15 for ns in times_ns):
        raise TimeError(
            f"{part or 'it'} reported a time of {min(times_ns):g}. Give it more work, or have it "
            "print more digits."
        )
    calls = _SHORT_CALLS if min(times_ns) < _SHORT_NS else 1
    batch_ns = tuple(max(round(ns * calls), 1) for ns in times_ns)
    return Launch(round=0, calls=calls, batch_ns=batch_ns, part=part)


def _checked(launches: list[Launch], if_none: str) -> list[Launch]:
    if len(launches) > MAX_PARTS:
        raise TimeError(f"it reported over {MAX_PARTS:,} benchmarks. Choose fewer with `argv`.")
    if not launches:
        raise TimeError(if_none)
    return launches

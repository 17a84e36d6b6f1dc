"""Reads a launch of a program: how it ended, whether it printed the right thing, and its times."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from pydantic import NonNegativeInt, PositiveInt, ValidationError

from orchestrator.devices.conductor.messages import Ending, Message
from orchestrator.devices.conductor.outcomes import STATUS_NOT_STARTED, signal_name
from orchestrator.devices.jobs import Outcome, Printed
from orchestrator.kinds.program.expected import compared, without_times
from orchestrator.kinds.program.times import TimeError, by_pattern, of_google_benchmark
from orchestrator.schema.errors import first_problem
from orchestrator.schema.program import OUTPUT_LIMIT_BYTES, Bundle, Stream
from orchestrator.schema.results import Check, Launch

REPORT = "report"
_SHOWN_LINES, _SHOWN_WIDTH = 6, 200


class _Record(Message):
    token: str
    ending: Ending
    code: int
    calls: PositiveInt
    batch_ns: tuple[PositiveInt]
    cpu_ns: NonNegativeInt
    peak_rss_bytes: NonNegativeInt


def read_record(text: str, token: str) -> Outcome:
    try:
        record = _Record.model_validate_json(text)
    except ValidationError as error:
        return Outcome("invalid_output", f"bad JSON from the device ({first_problem(error)}).")
    if record.token != token:
        return Outcome("invalid_output", "its JSON belongs to another run or launch.")
    if record.ending == "flooded":
        limit = f"{OUTPUT_LIMIT_BYTES >> 20} MiB"
        return Outcome("invalid_output", f"its output was cut at {limit}. Have it print less.")
    if record.ending == "signalled":
        return Outcome("crashed", f"killed by {signal_name(record.code)}.")
    if record.code:
        aside = " A library that it needs may be missing." * (record.code == STATUS_NOT_STARTED)
        return Outcome("crashed", f"exited with status {record.code}.{aside}")
    measured = record.model_dump(include=set(Launch.model_fields))
    return Outcome("ok", launches=(Launch(round=0, **measured),))


class OutputReader:
    def __init__(self, bundle: Bundle, locate: Callable[[str], Path]) -> None:
        self._bundle, self._timing = bundle, bundle.timing
        self._expected = {stream: locate(sha256) for stream, sha256 in bundle.expect.items()}
        self._compared = lru_cache(maxsize=2)(self._compare)
        for_time = {"google-benchmark": [REPORT], "pattern": ["stdout", "stderr"], "wall": []}
        self.streams = tuple(dict.fromkeys([*bundle.expect, *for_time[self._timing.kind]]))

    def read(self, ended: Outcome, printed: Printed) -> Outcome:
        if ended.status != "ok":
            return replace(ended, message=f"{ended.message}{last_lines(printed)}")
        errors = []
        for stream in self._expected:
            fault, error = self._compared(stream, printed.get(stream, b""))
            if fault:
                return Outcome("wrong_answer", f"{stream}{fault}", check=Check())
            errors.append(error)
        try:
            launches = self._times(ended.launches[0], printed)
        except TimeError as error:
            return Outcome(error.status, f"{error}{last_lines(printed)}")
        check = Check(max_error=max(errors)) if errors else Check(unchecked="status_alone")
        return Outcome("ok", launches=launches, check=check)

    def judge(self, own: Outcome, baseline: Outcome) -> Outcome:
        """Every launch must give the checksum of the baseline's first."""
        sums = {each.part: each.checksum for each in reversed(baseline.launches or own.launches)}
        errors = []
        for launch in own.launches:
            if launch.checksum is not None and (right := sums.get(launch.part)) is not None:
                fault, error = compared(launch.checksum, right, self._bundle.tolerance)
                if fault:
                    return _wrong_checksum(launch, right, own is baseline or not baseline.launches)
                errors.append(error)
        if not errors or self._expected:
            return own
        is_own = own is baseline or not baseline.launches
        check = Check(unchecked="own_checksum") if is_own else Check(max_error=max(errors))
        return replace(own, check=check)

    def _compare(self, stream: Stream, got: bytes) -> tuple[str | None, float]:
        both = got, self._expected[stream].read_bytes()
        if self._timing.kind == "pattern":
            both = without_times(*both, self._timing.pattern)
        texts = (each.decode("latin-1") for each in both)
        return compared(next(texts), next(texts), self._bundle.tolerance)

    def _times(self, whole: Launch, printed: Printed) -> tuple[Launch, ...]:
        if self._timing.kind == "wall":
            return (whole,)
        if self._timing.kind == "pattern":
            texts = (
                printed.get(name, b"").decode(errors="replace") for name in ("stdout", "stderr")
            )
            found = by_pattern(self._timing, "\n".join(texts))
        else:
            found = of_google_benchmark(printed.get(REPORT, b""))
        only = self._timing.only
        if only is not None and not (found := [each for each in found if each.part == only]):
            raise TimeError(f"it reported no benchmark '{only}'. Name its folder to see them all.")
        return tuple(e.model_copy(update={"peak_rss_bytes": whole.peak_rss_bytes}) for e in found)


def _wrong_checksum(launch: Launch, right: str, is_own: bool) -> Outcome:
    subject = f"the checksum of {launch.part}" if launch.part else "its checksum"
    other = "an earlier launch's" if is_own else "the baseline's"
    return Outcome(
        "wrong_answer",
        f"{subject} is {launch.checksum}, but {other} is {right}. If rounding explains that, "
        "give a `tolerance`.",
        check=Check(),
    )


def last_lines(printed: Printed) -> str:
    parts = []
    for stream in ("stderr", "stdout"):
        text = printed.get(stream, b"")[-4096:].decode(errors="replace")
        if lines := [line[:_SHOWN_WIDTH] for line in text.splitlines() if line.strip()]:
            parts += [f"\nIts {stream} ended with:", *(f"\n  {x}" for x in lines[-_SHOWN_LINES:])]
    return "".join(parts)

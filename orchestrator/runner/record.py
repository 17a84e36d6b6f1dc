"""Reads the record that the harness prints for each launch of a kernel."""

from collections.abc import Callable, Iterator
from functools import partial
from math import prod
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, ValidationError, model_validator

from orchestrator.devices.conductor.messages import Message
from orchestrator.devices.jobs import Contender, Oracle, Outcome
from orchestrator.schema.base import Model
from orchestrator.schema.errors import first_problem
from orchestrator.schema.layout import Layout, file_name
from orchestrator.schema.results import Launch

# Below this many clock steps in a timed stretch, reading the clock adds over 1%.
_FEW_CLOCK_STEPS = 100


class Timing(Model):
    calls: PositiveInt
    batch_ns: tuple[PositiveInt, ...] = Field(min_length=1)
    clock_step_ns: PositiveInt
    calls_per_restore: PositiveInt | None = None
    cycles: NonNegativeInt | None = None
    instructions: NonNegativeInt | None = None


class Fault(Model):
    kind: Literal["mismatch", "no_result", "overrun", "input_changed"]
    subject: NonNegativeInt
    """The number of an output for the first two kinds, and of a region for the others."""
    index: NonNegativeInt
    count: NonNegativeInt
    got: str
    """Text, as is `expected`, because a wrong value is often NaN."""
    expected: str


class Record(Message):
    token: str
    status: Literal["ok", "wrong_answer"]
    timing: Timing | None = None
    fault: Fault | None = None

    @model_validator(mode="after")
    def _fault_goes_with_status(self) -> Self:
        if (self.fault is None) != (self.status == "ok"):
            raise ValueError("the status and the fault disagree")
        return self


def contender_of(
    layout: Layout, locate: Callable[[str], Path], executable: Path, oracle: Path | None = None
) -> Contender:
    """`locate` finds a data file by its hash."""
    return Contender(
        executable,
        partial(_read, layout),
        files={file_name(sha256): locate(sha256) for sha256 in layout.data},
        oracle=Oracle(oracle, len(layout.outputs)) if oracle else None,
    )


def _read(layout: Layout, text: str, token: str) -> Outcome:
    try:
        record = Record.model_validate_json(text)
    except ValidationError as error:
        advice = "Check what the launcher, or the kernel, does to stdout"
        return Outcome("invalid_output", f"bad JSON ({first_problem(error)}). {advice}.")
    if record.token != token:
        return Outcome("invalid_output", "its JSON belongs to another run or launch.")
    if record.fault:
        return _wrong_answer(record.fault, layout)
    if not (timing := record.timing):
        return Outcome("ok")
    launch = Launch(round=0, **timing.model_dump(include=set(Launch.model_fields)))
    return Outcome("ok", None, tuple(_warnings(timing)), (launch,))


def _warnings(timing: Timing) -> Iterator[str]:
    if calls := timing.calls_per_restore:
        stretch_ns = min(timing.batch_ns) * calls / timing.calls
        if stretch_ns < _FEW_CLOCK_STEPS * timing.clock_step_ns:
            yield (
                f"Its inout values leave the ordinary range after {calls} calls, "
                "so it was timed in stretches short enough for the clock's own cost to show. "
                "Try an `init` that keeps them in range."
            )


def _wrong_answer(fault: Fault, layout: Layout) -> Outcome:
    about_output = fault.kind in ("mismatch", "no_result")
    if fault.subject >= len(layout.outputs if about_output else layout.regions):
        return Outcome("invalid_output", "its JSON names a buffer that the kernel does not have.")
    if about_output:
        return Outcome("wrong_answer", _wrong_output(fault, layout))
    names = " and ".join(layout.regions[fault.subject].members)
    if fault.kind == "overrun":
        return Outcome("wrong_answer", f"wrote outside {names}. Check its shape in the manifest.")
    return Outcome("wrong_answer", f"changed the input {names}. If it should, give it role: inout.")


def _wrong_output(fault: Fault, layout: Layout) -> str:
    output = layout.outputs[fault.subject]
    if fault.kind == "no_result":
        return f"returned a null pointer for {output.name}."
    shape = output.shape
    place = [fault.index // prod(shape[axis + 1 :]) % size for axis, size in enumerate(shape)]
    element = f"{output.name}{place}" if shape else f"the {output.name} value"
    source = "the reference" if layout.has_reference else "opt0_llc0"
    count = f"; {fault.count} of {prod(shape)} elements are wrong" if shape else ""
    unwritten = "nan" in fault.got.lower() and any(
        output.name in region.members and region.access == "write_only" for region in layout.regions
    )
    hint = " An `out` buffer starts as NaN; one that is added to is `inout`." if unwritten else ""
    got, expected = _shortened(fault.got), _shortened(fault.expected)
    return f"{element} is {got}, but {source} gives {expected}{count}.{hint}"


def _shortened(number: str) -> str:
    try:
        return number if number.lstrip("-").isdigit() else f"{float(number):.8g}"
    except ValueError:
        return repr(number[:40])

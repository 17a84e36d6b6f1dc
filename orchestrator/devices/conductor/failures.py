"""Why a launch failed, in words."""

from collections.abc import Sequence
from math import prod

from pydantic import ValidationError

from orchestrator.devices.conductor.messages import Fault, Launched
from orchestrator.devices.jobs import Outcome
from orchestrator.schema.layout import Layout

# Only those that have the same number on Linux and macOS, and SIGBUS under both of its numbers.
_SIGNALS = {
    4: "an illegal instruction (SIGILL). Set `cpu` in the inventory to one that the device has",
    5: "a trap (SIGTRAP). Look for undefined behaviour in the kernel",
    6: "an abort (SIGABRT). Look for a failed assertion, or a `result` that is not from malloc",
    7: "a bus error (SIGBUS). Check the alignment that the kernel assumes",
    8: "an arithmetic fault (SIGFPE). Look for an integer division by zero",
    9: "SIGKILL. The device may be out of memory",
    10: "a bus error (SIGBUS). Check the alignment that the kernel assumes",
    11: "a segmentation fault (SIGSEGV). Check the manifest's `args` against the function",
}
_STATUS_NOT_STARTED = 127
# Hiding shorter words, such as `-c` or `3`, would only garble the text around them.
_SHORTEST_SECRET = 6


def failed_ending(launch: Launched, timeout_s: float) -> Outcome | None:
    """The outcome of a launch that did not end by itself with a record."""
    said = f" It printed: {first_line(launch.chatter)}" if launch.chatter.strip() else ""
    if launch.ending == "timeout":
        return Outcome("timeout", f"no answer after {timeout_s:g} s.{said}")
    if launch.ending == "flooded":
        return Outcome("invalid_output", f"flooded stdout. Take the printing out.{said}")
    if launch.ending == "signalled":
        cause = _SIGNALS.get(launch.code, f"signal {launch.code}")
        return Outcome("crashed", f"killed by {cause}.{said}")
    if launch.record:
        return None
    if launch.code == _STATUS_NOT_STARTED:
        advice = "Check the device's `launcher` and `libc`; `orch doctor` tells"
        return Outcome("crashed", f"exited with status {launch.code}. {advice}.{said}")
    if launch.code:
        return Outcome("crashed", f"exited with status {launch.code}.{said}")
    return Outcome("invalid_output", f"exited without printing its JSON.{said}")


def without_arguments(text: str, launcher: Sequence[str]) -> str:
    """A launcher's arguments may hold a token, and a program that refuses one tends to quote it."""
    parts = {part for word in launcher[1:] for part in (word, word.partition("=")[2])}
    for part in sorted(parts, key=len, reverse=True):
        if len(part) < _SHORTEST_SECRET:
            break
        text = text.replace(part, "***")
        # The device keeps only the start of what was printed, which may end inside an argument.
        for length in range(min(len(part), len(text)), _SHORTEST_SECRET - 1, -1):
            if text.endswith(part[:length]):
                text = text[:-length] + "***"
                break
    return text


def first_line(text: str) -> str:
    return repr(text.strip().splitlines()[0][:160])


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    where = ".".join(map(str, problem["loc"]))
    return f"{where}: {problem['msg']}" if where else problem["msg"]


def wrong_answer(fault: Fault, layout: Layout) -> Outcome:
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

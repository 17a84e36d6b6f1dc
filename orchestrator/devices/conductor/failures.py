"""Why a launch failed, in words."""

from collections.abc import Sequence

from orchestrator.devices.conductor.messages import Launched
from orchestrator.devices.jobs import Outcome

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

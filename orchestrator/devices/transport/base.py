"""The one interface through which `orch` reaches a device."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol


@dataclass(frozen=True)
class Completed:
    status: int
    stdout: bytes
    """The script's own output: whatever a login shell printed is left out."""
    stderr: bytes


class Transport(Protocol):
    """Scripts are POSIX sh. Failures are `DeviceError`s that name the cause and the fix."""

    def connect(self, timeout_s: float) -> None:
        """Open the link, retrying with back-off what may pass, within the deadline."""

    def run(self, script: str, timeout_s: float) -> Completed:
        """Run a short script with no input. Nothing of it outlives the deadline or the link."""

    def upload(self, files: Mapping[str, Path], folder: str, timeout_s: float) -> None:
        """Put executable files into an absolute folder, made if need be, under plain names.

        A name appears only once its file is whole. The deadline is for making no progress.
        """

    def stream(self, script: str, on_line: Callable[[bytes], None], silence_s: float) -> Completed:
        """Run a long script, handing over each line of its output and keeping none.

        Its input is a lifeline: a newline arrives each second, and the end of file when the
        controller leaves. The script must watch that and end itself. It must also print
        something every `silence_s`, or the link is taken for frozen.
        """

    def close(self) -> None:
        """Drop the link. From another thread, this makes a call under way raise StoppedError."""

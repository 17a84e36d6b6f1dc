"""What is sent to a waiting shell, and how the script's own output is found in the answer."""

import os
import secrets
import shlex
from collections.abc import Callable
from functools import cache
from pathlib import Path

from orchestrator.schema.errors import DeviceError

BOOTSTRAP = 'read -r line && eval "$line"'
"""`read` takes one line and no more, so data can follow it without a round trip.

In single quotes this means the same to sh, zsh, fish and tcsh.
"""

MAX_LINE_BYTES = 16 << 20
_MAX_NOISE_BYTES = 1 << 20


def new_mark() -> str:
    return f"orch-{secrets.token_hex(12)}:"


def shell_script(name: str, **variables: str) -> str:
    """A file of `scripts/`, after the assignments that it expects."""
    assignments = (f"{key}={shlex.quote(value)}\n" for key, value in variables.items())
    return "".join(assignments) + _source(name)


def first_line(body: str, mark: str) -> bytes:
    """The line that makes `BOOTSTRAP` run `body` between marks. Keep it short: `read` is slow."""
    program = f"body() (\n{body}\n)\n{shell_script('frame', mark=mark)}"
    escaped = program.replace("\\", "\\\\").replace("\n", "\\n")
    return os.fsencode(f'eval "$(printf %b {shlex.quote(escaped)})"\n')


def script_request(script: str, mark: str) -> bytes:
    """Runs a script of any length. As one quoted word, it runs only if all of it arrives."""
    command = f"eval {shlex.quote(script)}\n"
    body = shell_script("isolate", lines=str(command.count("\n")))
    return first_line(body, mark) + os.fsencode(command)


@cache
def _source(name: str) -> str:
    lines = (Path(__file__).parent / "scripts" / f"{name}.sh").read_text().splitlines()
    return "\n".join(line for line in map(str.strip, lines) if line and not line.startswith("#"))


class Frame:
    """Passes on the lines that one stream carries between the marks, each with its ending."""

    def __init__(self, mark: str, on_line: Callable[[bytes], None]) -> None:
        self._mark = mark.encode()
        self._on_line = on_line
        self._partial = bytearray()
        self.noise = bytearray()
        """What came before the first mark."""
        self.opened = False
        self.trailer: bytes | None = None
        """What followed the second mark on its line."""

    def feed(self, data: bytes) -> None:
        *whole, rest = data.split(b"\n")
        if whole:
            whole[0] = bytes(self._partial) + whole[0]
            self._partial.clear()
        for line in whole:
            self._take(line, b"\n")
        self._partial += rest
        if len(self._partial) > MAX_LINE_BYTES:
            raise DeviceError(
                f"A script printed a line of more than {MAX_LINE_BYTES >> 20} MiB and was stopped."
            )

    def finish(self) -> None:
        if self._partial:
            self._take(bytes(self._partial), b"")
            self._partial.clear()

    def _take(self, line: bytes, ending: bytes) -> None:
        if self.trailer is not None:
            return
        text, mark, trailer = line.partition(self._mark)
        if not self.opened:
            self.opened = bool(mark)
            self.noise += text + ending
            if len(self.noise) > _MAX_NOISE_BYTES:
                raise DeviceError(
                    "The login shell printed more than 1 MiB. "
                    "Make its start-up files quiet when there is no terminal."
                )
        elif not mark:
            self._on_line(line + ending)
        else:
            self.trailer = trailer
            if text:
                self._on_line(text)


def last_words(output: bytes | bytearray, lines: int = 3) -> str:
    """The end of a program's output, made fit for one line of a message."""
    kept = [line.strip() for line in output[-2000:].decode(errors="replace").splitlines()]
    text = "; ".join([line for line in kept if line][-lines:])
    return "".join(c if c.isprintable() else "?" for c in text)[-400:].rstrip(".")

"""One request to a waiting shell and its answer, under a deadline."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

from orchestrator.devices.transport.base import Completed
from orchestrator.devices.transport.framing import Frame, last_words
from orchestrator.schema.errors import DeviceError

MAX_STDERR_BYTES = 64 << 10
_TICK_S = 0.25
_HEARTBEAT_S = 1.0
_ABSENT_S = 2.0


class Shell(Protocol):
    """A /bin/sh that has been started with `framing.BOOTSTRAP`. It serves one request."""

    def send(self, data: memoryview) -> int:
        """Write what fits within a moment, and say how much that was."""

    def end_input(self) -> None: ...

    def delivered_bytes(self) -> int:
        """A count that grows as the other side takes in what was sent."""

    def receive(self, wait_s: float) -> tuple[bytes, bytes] | None:
        """New stdout and stderr, or None after the last of them."""

    def exit_status(self) -> int:
        """Once the output has ended. Raises ConnectionLostError if the link ended it."""

    def close(self) -> None: ...


class ConnectionLostError(Exception):
    """The link ended under a request."""


class OverdueError(Exception):
    """The deadline passed. The transport knows whether the link or the device is to blame."""


@dataclass(frozen=True)
class Request:
    activity: str
    """Completes "while ...", in messages."""
    mark: str
    pieces: Iterator[bytes]
    on_line: Callable[[bytes], None]
    limit_s: float
    renewed_by_output: bool = False
    renewed_by_delivery: bool = False
    heartbeat: bool = False
    ends_input: bool = False


class Exchange:
    def __init__(self, request: Request, check: Callable[[float], None]) -> None:
        """`check` is told the current deadline at every turn, and may raise."""
        self._request = request
        self._check = check
        self._stderr = bytearray()
        self._out = Frame(request.mark, request.on_line)
        self._err = Frame(request.mark, self._keep_stderr)
        self._unsent = memoryview(b"")
        self._all_sent = False
        self._delivered_bytes = 0
        self._next_beat = time.monotonic() + _HEARTBEAT_S
        self._turned_at = time.monotonic()
        self._renew()

    def complete(self, shell: Shell) -> Completed:
        while self._out.trailer is None or self._err.trailer is None:
            self._check(self.deadline)
            self._send(shell)
            output = shell.receive(_TICK_S if self._all_sent and not self._unsent else 0)
            if output is None:
                return self._without_last_mark(shell)
            self._out.feed(output[0])
            self._err.feed(output[1])
            if self._request.renewed_by_output and any(output):
                self._renew()
            now = self._now_excusing_absence()
            if now > self.deadline and self._out.trailer is None:
                raise OverdueError
            if now > self.deadline + 1:
                break
        return self._completed(shell)

    def _now_excusing_absence(self) -> float:
        """After Ctrl-Z, what a script sent meanwhile is still unread. That is not its silence."""
        now = time.monotonic()
        if self._request.heartbeat and now - self._turned_at > _ABSENT_S:
            self._renew()
        self._turned_at = now
        return now

    def _renew(self) -> None:
        self.deadline = time.monotonic() + self._request.limit_s

    def _send(self, shell: Shell) -> None:
        if not self._unsent:
            self._unsent = memoryview(self._next_piece(shell))
        if self._unsent:
            self._unsent = self._unsent[shell.send(self._unsent) :]
        if self._request.renewed_by_delivery and shell.delivered_bytes() > self._delivered_bytes:
            self._delivered_bytes = shell.delivered_bytes()
            self._renew()

    def _next_piece(self, shell: Shell) -> bytes:
        if not self._all_sent:
            if piece := next(self._request.pieces, b""):
                return piece
            self._all_sent = True
            if self._request.ends_input:
                shell.end_input()
        if self._request.heartbeat and time.monotonic() >= self._next_beat:
            self._next_beat = time.monotonic() + _HEARTBEAT_S
            return b"\n"
        return b""

    def _keep_stderr(self, line: bytes) -> None:
        self._stderr += line
        del self._stderr[:-MAX_STDERR_BYTES]

    def _without_last_mark(self, shell: Shell) -> Completed:
        # The status comes first: half a line from a lost link must not be handed over.
        done = self._completed(shell)
        self._out.finish()
        self._err.finish()
        if not self._out.opened:
            said = last_words(self._out.noise + self._err.noise) or "no output"
            raise DeviceError(
                f"The login did not start /bin/sh (exit status {done.status}: {said}). "
                "Check the account's shell, its start-up files and any forced command."
            )
        return Completed(done.status, b"", bytes(self._stderr))

    def _completed(self, shell: Shell) -> Completed:
        trailer = self._out.trailer or b""
        status = int(trailer) if trailer.isdigit() and len(trailer) < 4 else shell.exit_status()
        return Completed(status, b"", bytes(self._stderr))

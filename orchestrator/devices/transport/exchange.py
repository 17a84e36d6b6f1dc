"""Request after request to one long-lived shell, each under a deadline."""

import math
import secrets
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from orchestrator.devices.transport.framing import Frame, last_words, one_line, shell_script
from orchestrator.devices.transport.upload import Part, pieces_of
from orchestrator.schema.errors import DeviceError

_MAX_STDOUT_BYTES = 16 << 20
_MAX_STDERR_BYTES = 64 << 10
_TICK_S = 0.25
_HEARTBEAT_S = 1.0
_ABSENT_S = 2.0
LEAST_SILENCE_S = 5.0
"""Either end speaks once a second; less patience would mistake load for a dead link."""


class Shell(Protocol):
    """A /bin/sh started with `framing.BOOTSTRAP`. One thread sends while another receives."""

    def send(self, data: memoryview) -> int:
        """Writes what fits within a moment, and returns how much that was."""

    def delivered_bytes(self) -> int:
        """Returns a count that grows as the other side takes in what was sent."""

    def receive(self, wait_s: float) -> tuple[bytes, bytes] | None:
        """Returns new stdout and stderr, or None after the last of them."""

    def exit_status(self) -> int:
        """Returns it after the last output. Raises ConnectionLostError if the link ended that."""

    def close(self) -> None: ...


class ConnectionLostError(Exception):
    """The link ended under a request."""


class OverdueError(Exception):
    """The deadline passed. The transport knows whether the link or the device is to blame."""


@dataclass(frozen=True)
class Completed:
    status: int | None
    """None while the script still runs."""
    stdout: bytes
    stderr: bytes


@dataclass(frozen=True)
class Request:
    activity: str
    """Completes "while ...", in messages."""
    script: str | None
    limit_s: float
    """For making no progress, which is output for a stream and delivery for the rest."""
    data: Sequence[Part] = ()
    on_line: Callable[[bytes], object] | None = None
    """True ends the request, and leaves the script running."""
    is_stream: bool = False


class Channel:
    """A shell that runs scripts/serve.sh. After any exception it is fit only to be closed."""

    def __init__(self, shell: Shell) -> None:
        self._shell, self._prefix = shell, f"orch-{secrets.token_hex(8)}"
        self._scripts = 0
        self._dismissed = threading.Event()
        self._unreadable: DeviceError | None = None
        self._sender: threading.Thread | None = None
        self.has_script = False
        self.is_spent = False

    def perform(self, request: Request, check: Callable[[float], None]) -> Completed:
        """Sends a request and waits for its answer.

        `check` is told the current deadline at every turn, and may raise.
        """
        self._begin(request)
        out, err, delivered_bytes = self._out, self._err, 0
        deadline = (now := time.monotonic()) + request.limit_s
        while not (request.on_line and True in map(request.on_line, iter(out.take_line, None))):
            if out.status is not None and (err.status is not None or now > deadline):
                return self._complete(request, out.status)
            if now > deadline:
                raise OverdueError
            check(deadline)
            if (output := self._shell.receive(_TICK_S)) is None:
                return self._complete(request, self._status_of_shell())
            self._take(*output)
            turned_at, now = now, time.monotonic()
            before, delivered_bytes = delivered_bytes, self._shell.delivered_bytes()
            progressed = any(output) if request.is_stream else delivered_bytes > before
            # After Ctrl-Z, what a script sent meanwhile is still unread. That is not its silence.
            if progressed or now - turned_at > _ABSENT_S:
                deadline = now + request.limit_s
            if out.status is not None and not err.opened:  # The login sent stderr elsewhere.
                deadline = min(deadline, now + _ABSENT_S)
        return Completed(None, b"", b"")

    def close(self) -> None:
        self._dismiss_sender()
        self._shell.close()

    def _begin(self, request: Request) -> None:
        self._dismiss_sender()
        opening = []
        if not self._scripts:
            seconds = math.ceil(max(request.limit_s, LEAST_SILENCE_S))
            opening += [one_line(shell_script("serve", prefix=self._prefix, seconds=seconds))]
        if request.script is not None:
            self._scripts += 1
            mark = f"{self._prefix}-{self._scripts}:"
            self._out, self._err = Frame(mark), Frame(mark)
            opening += [f"\n\n{mark}\n".encode(), one_line(request.script)]
        self.has_script = True
        self._start_sender([*opening, *request.data], request.is_stream)

    def _start_sender(self, parts: Sequence[Part], with_heartbeats: bool) -> None:
        self._dismissed.clear()
        self._sender = threading.Thread(
            target=self._send, args=(parts, with_heartbeats), daemon=True
        )
        self._sender.start()

    def _send(self, parts: Sequence[Part], with_heartbeats: bool) -> None:
        try:
            for piece in pieces_of(parts):
                while piece:
                    if self._dismissed.is_set():
                        return
                    piece = piece[self._shell.send(piece) :]
        except DeviceError as error:
            self._unreadable = error
            return
        while with_heartbeats and not self._dismissed.wait(_HEARTBEAT_S):
            self._shell.send(memoryview(b"\n"))

    def _dismiss_sender(self) -> None:
        self._dismissed.set()
        if self._sender:
            self._sender.join()
        self._sender = None

    def _take(self, stdout: bytes, stderr: bytes) -> None:
        if self._unreadable:
            raise self._unreadable
        self._out.feed(stdout)
        self._err.feed(stderr)
        if self._err.opened:
            del self._err.text[: -2 * _MAX_STDERR_BYTES]
        if len(self._out.text) > _MAX_STDOUT_BYTES:
            raise DeviceError("A script printed an answer or a line of more than 16 MiB.")

    def _complete(self, request: Request, status: int) -> Completed:
        self._dismiss_sender()
        self.has_script = False
        self._start_sender((), with_heartbeats=True)
        stdout, stderr = bytes(self._out.text), bytes(self._err.text[-_MAX_STDERR_BYTES:])
        if request.on_line and stdout:
            request.on_line(stdout)
        return Completed(status, b"" if request.on_line else stdout, stderr)

    def _status_of_shell(self) -> int:
        self.is_spent, status = True, self._shell.exit_status()
        if self._out.opened:
            return status
        if self._scripts > 1:
            raise ConnectionLostError  # As when a server ends idle sessions.
        said = last_words(self._out.text + self._err.text) or "no output"
        raise DeviceError(
            f"The login did not start /bin/sh (exit status {status}: {said}). "
            "Check the account's shell, its start-up files and any forced command."
        )

"""`run`, `upload` and `stream`, for any transport that can start a shell."""

import math
import re
import secrets
import signal
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import replace
from itertools import chain
from pathlib import Path

from orchestrator.devices.transport.archive import tar_pieces
from orchestrator.devices.transport.base import Completed
from orchestrator.devices.transport.exchange import (
    ConnectionLostError,
    Exchange,
    OverdueError,
    Request,
    Shell,
)
from orchestrator.devices.transport.framing import (
    first_line,
    last_words,
    new_mark,
    script_request,
    shell_script,
)
from orchestrator.schema.errors import DeadlineError, DeviceError, LinkError, StoppedError

MAX_STDOUT_BYTES = 16 << 20
_STATUS_TAR_ENDED = 128 + signal.SIGTERM
_DISK_FULL = re.compile(rb"No space left|quota exceeded|Wrote only \d+ of", re.IGNORECASE)


class ShellTransport(ABC):
    def __init__(self) -> None:
        self._closed = threading.Event()

    @abstractmethod
    def _start_shell(self, deadline: float) -> Shell: ...

    def _link_answers(self) -> bool:
        """Asked when a deadline has passed, to tell a slow device from a frozen link."""
        return True

    def _link_froze(self) -> bool:
        """Asked when the link has ended: whether it was given up because it took no more bytes."""
        return False

    def _check(self, deadline: float) -> None:
        self._raise_if_closed()

    def _raise_if_closed(self) -> None:
        if self._closed.is_set():
            raise StoppedError("Stopped.") from None

    def run(self, script: str, timeout_s: float) -> Completed:
        stdout = bytearray()

        def keep(line: bytes) -> None:
            stdout.extend(line)
            if len(stdout) > MAX_STDOUT_BYTES:
                raise DeviceError(
                    f"A script printed more than {MAX_STDOUT_BYTES >> 20} MiB and was stopped."
                )

        # The device's own timer is the later one, so that a timeout is reported as a timeout.
        guarded = shell_script("run", script=script, seconds=str(math.ceil(timeout_s) + 1))
        mark = new_mark()
        pieces = iter([script_request(guarded, mark)])
        done = self._perform(Request("running a script", mark, pieces, keep, timeout_s))
        return replace(done, stdout=bytes(stdout))

    def upload(self, files: Mapping[str, Path], folder: str, timeout_s: float) -> None:
        if not files:
            return
        mark = new_mark()
        stage, seconds = f".upload-{secrets.token_hex(8)}", str(math.ceil(timeout_s) + 3)
        body = shell_script("upload", folder=folder, stage=stage, seconds=seconds)
        pieces = chain([first_line(body, mark)], tar_pieces(files))
        request = Request("uploading", mark, pieces, lambda _: None, timeout_s)
        done = self._perform(replace(request, renewed_by_delivery=True, ends_input=True))
        if done.status == 0:
            return
        if done.status == _STATUS_TAR_ENDED:
            raise LinkError(
                f"The device ended an upload, as it does when nothing arrives for {seconds} s. "
                "Check the network, and that this machine is neither overloaded nor asleep."
            )
        if _DISK_FULL.search(done.stderr):
            raise DeviceError(
                f"The disk that holds {folder} is full. "
                "Free some space, or set `workdir` to a folder on another disk."
            )
        said = last_words(done.stderr) or f"exit status {done.status}"
        raise DeviceError(
            f"Cannot upload to {folder} ({said}). Set `workdir` to a folder you may write to."
        )

    def stream(self, script: str, on_line: Callable[[bytes], None], silence_s: float) -> Completed:
        def hand_over(line: bytes) -> None:
            on_line(line.removesuffix(b"\n"))

        mark = new_mark()
        pieces = iter([script_request(script, mark)])
        request = Request("waiting for results", mark, pieces, hand_over, silence_s)
        return self._perform(replace(request, renewed_by_output=True, heartbeat=True))

    def _perform(self, request: Request) -> Completed:
        self._raise_if_closed()
        exchange = Exchange(request, self._check)
        try:
            with closing(self._start_shell(exchange.deadline)) as shell:
                return exchange.complete(shell)
        except (OverdueError, ConnectionLostError) as error:
            failure = self._explain(request, overdue=isinstance(error, OverdueError))
            self._raise_if_closed()
            raise failure from None

    def _explain(self, request: Request, overdue: bool) -> DeviceError:
        waited = f"{request.limit_s:g} s while {request.activity}"
        if overdue and self._link_answers():
            return DeadlineError(f"No answer for {waited}. Check the device's load and its disk.")
        advice = "Check the device's power and network."
        if overdue or self._link_froze():
            return LinkError(f"The link froze: nothing arrived for {waited}. {advice}")
        return LinkError(f"The link was cut while {request.activity}. {advice}")

"""The one interface through which `orch` reaches a device. A transport supplies only a shell."""

import math
import secrets
import signal
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from orchestrator.devices.transport.exchange import (
    Channel,
    Completed,
    ConnectionLostError,
    OverdueError,
    Request,
    Shell,
)
from orchestrator.devices.transport.framing import last_words, shell_script
from orchestrator.devices.transport.upload import Part, archive_of, upload_failure
from orchestrator.schema.errors import DeadlineError, DeviceError, LinkError, StoppedError


class ShellTransport(ABC):
    """Scripts are POSIX sh. Failures are `DeviceError`s that name the cause and the fix."""

    def __init__(self) -> None:
        self._closed = threading.Event()
        self._idle: list[Channel] = []
        """A request takes it out, so that `close` never pulls a shell from under one."""

    @abstractmethod
    def _start_shell(self, deadline: float) -> Shell: ...

    def _link_answers(self) -> bool:
        """Tells a slow device from a frozen link, when a deadline has passed."""
        return True

    def _link_froze(self) -> bool:
        """Tells whether a link that has ended was given up because it took no more bytes."""
        return False

    def _check(self, deadline: float) -> None:
        self._raise_if_closed()

    def _raise_if_closed(self) -> None:
        if self._closed.is_set():
            raise StoppedError("Stopped.") from None

    def connect(self, timeout_s: float) -> None:
        """Opens the link within the deadline, and retries with back-off what may pass."""
        self._raise_if_closed()

    def close(self) -> None:
        """Drops the link. From another thread, this makes a call under way raise StoppedError."""
        self._closed.set()
        self._hang_up()

    def run(self, script: str, timeout_s: float) -> Completed:
        """Runs a short script with no input. Nothing of it outlives the deadline or the link."""
        # The device's own timer is the later one, so that a timeout is reported as a timeout.
        guarded = shell_script("run", script=script, seconds=math.ceil(timeout_s) + 1)
        return self._perform(Request("running a script", guarded, timeout_s))

    def upload(
        self, files: Mapping[str, Path], folder: str, timeout_s: float, then: str = ""
    ) -> None:
        """Puts executable files into an absolute folder, made if need be, under plain names.

        A name appears only once its file is whole. The deadline is for making no progress.
        `then` is a script that starts at once, with no round trip. `stream` goes on with it.
        """
        archive, seconds = archive_of(files), math.ceil(timeout_s) + 3
        stage, size = f".upload-{secrets.token_hex(8)}", sum(map(len, archive))
        script = shell_script("upload", folder=folder, stage=stage, bytes=size, seconds=seconds)
        # The upload prints one line, when all is in place.
        done = self._perform(
            Request("uploading", f"{script}\n{then}", timeout_s, archive, lambda _: bool(then))
        )
        if done.status == 128 + signal.SIGTERM:
            raise LinkError(
                f"The device ended an upload, as it does when nothing arrives for {seconds} s. "
                "Check the network, and that this machine is neither overloaded nor asleep."
            )
        if done.status:
            raise upload_failure(folder, last_words(done.stderr) or f"exit status {done.status}")

    def stream(
        self,
        script: str | None,
        on_line: Callable[[bytes], object],
        silence_s: float,
        data: Sequence[Part] = (),
    ) -> Completed:
        """Runs a long script, handing over each line of its output and keeping none.

        Its input is `data` and then a lifeline: a newline each second, and the end of file when
        the controller leaves. The script must watch that and end itself. It must also print
        something every `silence_s`, or the link is taken for frozen.
        If `on_line` returns True, the script is left running and its lifeline is kept up.
        A `script` of None goes on with it.
        """
        activity = "waiting for results"
        return self._perform(Request(activity, script, silence_s, data, on_line, is_stream=True))

    @property
    def is_streaming(self) -> bool:
        """Whether a script was left running. No other can start before it has ended."""
        return any(channel.has_script for channel in self._idle)

    def _perform(self, request: Request) -> Completed:
        self._raise_if_closed()
        try:
            with ExitStack() as on_failure:
                deadline = time.monotonic() + request.limit_s
                channel = self._take_idle() or Channel(self._start_shell(deadline))
                on_failure.callback(channel.close)
                self._raise_if_closed()
                done = channel.perform(request, self._check)
                on_failure.pop_all()
        except (OverdueError, ConnectionLostError) as error:
            failure = self._explain(request, overdue=isinstance(error, OverdueError))
            self._raise_if_closed()
            raise failure from None
        self._idle.append(channel)
        if channel.is_spent or self._closed.is_set():
            self._hang_up()
        return done

    def _take_idle(self) -> Channel | None:
        with suppress(IndexError):
            return self._idle.pop()
        return None

    def _hang_up(self) -> None:
        if channel := self._take_idle():
            channel.close()

    def _explain(self, request: Request, overdue: bool) -> DeviceError:
        waited = f"{request.limit_s:g} s while {request.activity}"
        if overdue and self._link_answers():
            return DeadlineError(f"No answer for {waited}. Check the device's load and its disk.")
        advice = "Check the device's power and network."
        if overdue or self._link_froze():
            return LinkError(f"The link froze: nothing arrived for {waited}. {advice}")
        return LinkError(f"The link was cut while {request.activity}. {advice}")

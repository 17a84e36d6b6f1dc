"""This machine's own shell, and any process that is one."""

import os
import selectors
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from subprocess import PIPE

from orchestrator.devices.transport.exchange import Shell
from orchestrator.devices.transport.framing import BOOTSTRAP
from orchestrator.devices.transport.shell_transport import ShellTransport
from orchestrator.schema.errors import DeviceError
from orchestrator.system.process import kill_group

_READ_BYTES = 64 << 10
_CLEAN_UP_S = 2.0


class LocalTransport(ShellTransport):
    def __init__(self, command: Sequence[str] = ("/bin/sh", "-c", BOOTSTRAP)) -> None:
        super().__init__()
        self._command = command

    def _start_shell(self, deadline: float) -> Shell:
        return ProcessShell(self._command)


class ProcessShell:
    def __init__(self, command: Sequence[str]) -> None:
        # In its own session Ctrl-C does not reach it: it ends in good order, by its lifeline.
        try:
            self._process = process = subprocess.Popen(
                command, stdin=PIPE, stdout=PIPE, stderr=PIPE, bufsize=0, start_new_session=True
            )
        except OSError as error:
            raise DeviceError(f"Cannot start {command[0]}: {error.strerror}.") from None
        assert process.stdin and process.stdout and process.stderr
        self._stdin, self._outputs = process.stdin, (process.stdout, process.stderr)
        self._sent_bytes = 0
        os.set_blocking(self._stdin.fileno(), False)
        self._writable = selectors.PollSelector()
        self._writable.register(self._stdin, selectors.EVENT_WRITE)
        self._readable = selectors.PollSelector()
        for index, pipe in enumerate(self._outputs):
            self._readable.register(pipe, selectors.EVENT_READ, index)

    def send(self, data: memoryview) -> int:
        self._writable.select(0.05)
        try:
            count = os.write(self._stdin.fileno(), data)
        except BlockingIOError:
            return 0
        except BrokenPipeError:
            return len(data)  # Its output says why it stopped reading.
        self._sent_bytes += count
        return count

    def delivered_bytes(self) -> int:
        return self._sent_bytes

    def receive(self, wait_s: float) -> tuple[bytes, bytes] | None:
        ended = self._process.poll() is not None
        output = [b"", b""]
        for key, _ in self._readable.select(0 if ended else wait_s):
            output[key.data] = os.read(key.fd, _READ_BYTES)
            if not output[key.data]:
                self._readable.unregister(key.fileobj)
        return None if ended and not any(output) else (output[0], output[1])

    def exit_status(self) -> int:
        status = self._process.wait()
        return status if status >= 0 else 128 - status

    def close(self) -> None:
        for pipe in (self._stdin, *self._outputs):
            pipe.close()
        # Waiting lets the script give up the device lock before the caller goes on.
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_CLEAN_UP_S)
        kill_group(self._process)

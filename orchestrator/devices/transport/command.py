"""A shell that any command gives on its standard input and output."""

import secrets
import shutil
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from orchestrator.devices.transport.exchange import (
    LEAST_SILENCE_S,
    Channel,
    ConnectionLostError,
    Shell,
)
from orchestrator.devices.transport.framing import (
    BOOTSTRAP,
    MAX_NOISE_BYTES,
    last_words,
    without_arguments,
)
from orchestrator.devices.transport.local import ProcessShell
from orchestrator.devices.transport.shell_transport import ShellTransport
from orchestrator.schema.errors import DeviceError, LinkError

# A shell that reads commands from a pipe reads ahead, so nothing follows this line until it has
# answered. The empty quotes keep an echo of the line from passing for that answer.
_GREETING = (
    """exec /bin/sh -c 'test -t 0 && echo {0}""terminal; echo {0}""stderr >&2; echo {0}""ready; """
    """read -r next && eval "$next"'\n"""
)
_ADVICE = "It must give a shell with no prompt, as `docker exec -i NAME sh` does."
_STDERR_LAG_S = 2.0
_TICK_S = 0.1


class CommandTransport(ShellTransport):
    def __init__(self, command: Sequence[str], advice: str = _ADVICE, name: str = "") -> None:
        """`advice` and `name` go into the message if the command gives no shell."""
        super().__init__()
        self._command, self._advice, self._name = command, advice, name

    def connect(self, timeout_s: float) -> None:
        self._raise_if_closed()
        self._hang_up()
        self._idle.append(Channel(self._start_shell(time.monotonic() + timeout_s)))
        if self._closed.is_set():
            self._hang_up()

    def _start_shell(self, deadline: float) -> Shell:
        if not shutil.which(program := self._command[0]):
            raise DeviceError(f"There is no program {program} here. Install it, or mend `command`.")
        with ExitStack() as on_failure:
            shell = _GivenShell(self._command)
            on_failure.callback(shell.close)
            has_stderr = self._greet(shell, deadline)
            # Mixed into stdout, it would garble the answers.
            first = "" if has_stderr else "exec 2>/dev/null; "
            shell.send(memoryview(f"{first}{BOOTSTRAP}\n".encode()))
            on_failure.pop_all()
        return shell

    def _greet(self, shell: Shell, deadline: float) -> bool:
        """Waits for the shell, and returns whether its stderr arrives apart from its stdout."""
        mark, stdout, stderr = f"orch-{secrets.token_hex(8)}-", b"", b""
        ready, terminal, of_stderr = (
            f"{mark}{w}".encode() for w in ("ready", "terminal", "stderr")
        )
        shell.send(memoryview(_GREETING.format(mark).encode()))
        while not (ready in stdout and of_stderr in stdout + stderr):
            self._raise_if_closed()
            if ready in stdout:
                deadline = min(deadline, time.monotonic() + _STDERR_LAG_S)
            if time.monotonic() > deadline or len(stdout + stderr) > MAX_NOISE_BYTES:
                if ready in stdout:
                    break
                raise self._no_shell("gave no shell in time", stdout + stderr)
            if (output := shell.receive(_TICK_S)) is None:
                raise self._no_shell("ended and gave no shell", stdout + stderr)
            stdout, stderr = stdout + output[0], stderr + output[1]
        if terminal in stdout:
            raise DeviceError(
                "Its command gives a terminal, which would garble uploads. Leave out -t or --tty."
            )
        return of_stderr in stderr

    def _no_shell(self, fact: str, output: bytes) -> LinkError:
        said = without_arguments(last_words(output), self._command) or "no output"
        name = self._name or Path(self._command[0]).name
        return LinkError(f"{name} {fact} ({said}). {self._advice}")

    def _link_answers(self) -> bool:
        with suppress(DeviceError):
            self._start_shell(time.monotonic() + LEAST_SILENCE_S).close()
            return True
        return False


class _GivenShell(ProcessShell):
    def exit_status(self) -> int:
        """Always raises: the status is the command's, such as ssh's 255, and no script's."""
        raise ConnectionLostError

"""Starts `orch` by forking an interpreter that has already imported the package.

Imports are most of the CPU time of a short command. A forked command is still a process of its
own, with its own arguments, folder, environment, streams, signals and exit status. It differs
from a fresh one in that every module is loaded, and in that all share one seed for `hash`.
"""

import io
import json
import os
import re
import select
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

_REPOSITORY = Path(__file__).parents[3]
_ADDRESS = "ORCH_TEST_FORK_SERVER"
# The loader, the interpreter and the libraries read these once, as they start.
_READ_AT_START = re.compile(
    r"(PYTHON|LD_|LANG|LC_|MALLOC_|MPL|OMP_|OPENBLAS_|XDG_CACHE|XDG_CONFIG).*|HOME"
)


def _read_at_start(environment):
    return {name: value for name, value in environment.items() if _READ_AT_START.fullmatch(name)}


_SERVERS_SETTINGS = _read_at_start(os.environ)


@contextmanager
def fork_server():
    """Runs a server for this process and for those that it starts meanwhile."""
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        address = f"{folder}/socket"
        listener.bind(address)
        listener.listen(128)
        server = subprocess.Popen(
            [sys.executable, "-m", "tests.support.forking.server", str(listener.fileno())],
            cwd=_REPOSITORY,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            pass_fds=[listener.fileno()],
            start_new_session=True,
        )
        # Should the server fail, clients are then refused and do not wait for ever.
        listener.close()
        with server, pytest.MonkeyPatch.context() as patch:
            patch.setenv(_ADDRESS, address)
            yield


def can_fork(environment):
    """Whether there is a server, and a command forked from it would obey this environment."""
    return _ADDRESS in os.environ and _read_at_start(environment) == _SERVERS_SETTINGS


class Forked:
    """A forked `orch` in a session of its own. It acts as a `subprocess.Popen` in text mode."""

    def __init__(self, arguments, *, cwd, env, stdout, stderr):
        self.args, self.returncode = ["orch", *arguments], None
        with ExitStack() as stack:
            self.stdout, out = _ends_of(stdout, stack)
            self.stderr, err = _ends_of(stderr, stack)
            server = stack.enter_context(socket.socket(socket.AF_UNIX))
            server.connect(os.environ[_ADDRESS])
            socket.send_fds(server, [b" "], [out, err])
            request = json.dumps([arguments, os.path.realpath(cwd), env])
            server.sendall(f"{request}\n".encode())
            self._answers = server.makefile("rb", buffering=0)
        self.pid = self._next_answer()

    def poll(self):
        with suppress(subprocess.TimeoutExpired):
            self.wait(0)
        return self.returncode

    def wait(self, timeout=None):
        if self.returncode is None:
            self._readable([self._answers], timeout)
            with self._answers:
                self.returncode = self._next_answer()
        return self.returncode

    def communicate(self, timeout=None):
        """Returns the text of both pipes, once no process has them open for writing."""
        began = time.monotonic()
        contents = {self.stdout: bytearray(), self.stderr: bytearray()}
        while pipes := [pipe for pipe in contents if not pipe.closed]:
            left = timeout and max(began + timeout - time.monotonic(), 0)
            for pipe in self._readable(pipes, left):
                if chunk := os.read(pipe.fileno(), 1 << 16):
                    contents[pipe] += chunk
                else:
                    pipe.close()
        self.wait(timeout)
        return tuple(io.TextIOWrapper(io.BytesIO(content)).read() for content in contents.values())

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def _readable(self, files, timeout):
        ready, _, _ = select.select(files, [], [], timeout)
        if not ready:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return ready

    def _next_answer(self):
        line = self._answers.readline()
        assert line, "the fork server has ended"
        return int(line)


def _ends_of(stream, stack):
    """Returns our end of a pipe or None for a file, and the descriptor that the command writes."""
    if stream != subprocess.PIPE:
        return None, stream.fileno()
    ours, theirs = os.pipe()
    stack.callback(os.close, theirs)
    return os.fdopen(ours), theirs

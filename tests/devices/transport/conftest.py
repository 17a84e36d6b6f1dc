import os
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from orchestrator.devices.transport.ssh import SshTransport
from orchestrator.schema.inventory import SshAddress
from tests.support.ssh.sshd import Sshd, openssh


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def server(tmp_path, stack):
    return stack.enter_context(Sshd(tmp_path / "a server"))


@pytest.fixture
def connect(stack):
    def connect(address, timeout_s=30):
        transport = stack.enter_context(closing(SshTransport(address)))
        transport.connect(timeout_s)
        return transport

    return connect


@pytest.fixture
def board(server, tmp_path):
    """The address `board`, with these ssh config lines ahead of the server's own."""

    def board(*lines, keys=True):
        own = server.ssh_config.read_text().splitlines()
        alias = ["Host board", "HostName 127.0.0.1", f"Port {server.port}"]
        rest = [line for line in own if keys or "IdentityFile" not in line]
        config = tmp_path / "config"
        config.write_text("\n".join([*lines, *alias, *rest, "IdentityFile /nonexistent", ""]))
        return SshAddress(host="board", ssh_config=str(config))

    return board


@pytest.fixture
def tool():
    """Runs one of OpenSSH's own programs."""

    def tool(name, *args, **env):
        command = [openssh() / "bin" / name, *map(str, args)]
        subprocess.run(command, check=True, capture_output=True, env={**os.environ, **env})

    return tool


@pytest.fixture
def eventually():
    def eventually(condition):
        deadline = time.monotonic() + 300
        while not condition():
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(0.01)

    return eventually


@pytest.fixture
def ends(eventually):
    """Waits until the process whose id is in a file is gone."""

    def gone(pid):
        state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True).stdout
        return state.strip()[:1] in (b"", b"Z")

    def gone_on_linux(pid):
        try:
            with Path(f"/proc/{pid}/stat").open() as stat:
                return stat.read().rpartition(")")[2].split()[0] == "Z"
        except (FileNotFoundError, ProcessLookupError):
            return True

    def ends(pid_file):
        eventually(lambda: pid_file.exists() and pid_file.read_text().strip())
        check = gone_on_linux if sys.platform == "linux" else gone
        eventually(lambda: check(pid_file.read_text().strip()))

    return ends

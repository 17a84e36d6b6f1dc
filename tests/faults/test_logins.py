"""A whole run, stopped halfway and resumed, through each kind of server and ssh config."""

import os
import signal
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.faults.rig import eventually
from tests.support.command import need
from tests.support.ssh.dropbear import Dropbear
from tests.support.ssh.sshd import Sshd, make_key, openssh

START_UP_FILES = {"bash": ".bashrc", "tcsh": ".tcshrc", "fish": ".config/fish/config.fish"}


def tool(name, *arguments, **env):
    command = [openssh() / "bin" / name, *arguments]
    subprocess.run(command, check=True, capture_output=True, env={**os.environ, **env})


def whole_run(rig):
    running = rig.start("--timeout", 600)
    running.wait_for(lambda: all(map(rig.is_held, rig.devices)), "the holds")
    running.signal(signal.SIGKILL)
    running.finish(-signal.SIGKILL)
    rig.expect_idle()
    for name in rig.devices:
        rig.expect(name, ["ok", "ok", "interrupted", "interrupted"], "the run ended first")
        rig.release(name)
    rig.expect_resume()


def test_login_shells_that_print(rig):
    for shell, start_up in START_UP_FILES.items():
        server = Sshd(rig.folder / shell, shell=need(shell), environment={"BASH_ENV": "~/.bashrc"})
        # Without this folder, fish starts to index the manual pages.
        (server.home / ".local/share/fish/generated_completions").mkdir(parents=True)
        (server.home / start_up).parent.mkdir(parents=True, exist_ok=True)
        (server.home / start_up).write_text(
            f"printf '{{\"event\": Welcome'\nsh -c 'echo oops >&2'\ntouch {server.home}/greeted\n"
        )
        rig.add(shell, "hold", server=rig.enter_context(server))
    whole_run(rig)
    assert len(list(rig.folder.glob("*/home/greeted"))) == len(START_UP_FILES)


@pytest.mark.slow
def test_dropbear_with_busybox(rig):
    rig.add("small", "hold", server=rig.enter_context(Dropbear(rig.folder / "dropbear")))
    whole_run(rig)


@pytest.fixture
def agent():
    # A socket's path must be short.
    with TemporaryDirectory() as folder:
        path = Path(folder) / "agent"
        command = [openssh() / "bin" / "ssh-agent", "-D", "-a", path]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            eventually(path.exists, "the agent")
            yield str(path)
            process.terminate()


def test_a_jump_host_include_match_a_host_certificate_and_a_key_in_an_agent(rig, agent):
    folder = rig.folder
    board = Sshd(folder / "board", options=[f"HostCertificate {folder}/board/host_key-cert.pub"])
    authority = make_key(folder / "authority")
    signing = ["-s", folder / "authority", "-I", "board", "-h", "-n", "127.0.0.1"]
    tool("ssh-keygen", *signing, f"{board.host_key}.pub")
    rig.enter_context(board)
    gate = rig.enter_context(Sshd(folder / "gate"))
    for server in (board, gate):
        tool("ssh-add", server.client_key, SSH_AUTH_SOCK=agent)
        server.client_key.unlink()
    known = folder / "known_hosts"
    known.write_text(f"[127.0.0.1]:{gate.port} {gate.host_public_key}\n")
    tool("ssh-keygen", "-H", "-f", known)
    known.write_text(f"@cert-authority [127.0.0.1]:{board.port} {authority}\n{known.read_text()}")
    included = folder / "included"
    included.touch(0o600)
    included.write_text(
        f"Match originalhost far\n  Port {board.port}\n  ProxyJump gate\n"
        f"Match originalhost gate\n  Port {gate.port}\n"
    )
    (folder / "config").write_text(
        f"Include {included}\nHost *\n  HostName 127.0.0.1\n  IdentityAgent {agent}\n"
        f"  IdentityFile {folder}/absent\n  UserKnownHostsFile {known}\n"
        "  GlobalKnownHostsFile none\n  UpdateHostKeys no\n"
    )
    rig.add("far", "hold", host="far", ssh_config=str(folder / "config"))
    del rig.devices["far"]["port"]
    whole_run(rig)
    assert gate.log.read_text().count("Accepted publickey") == 2

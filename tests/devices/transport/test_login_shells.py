import os

import pytest

from orchestrator.devices.transport.exchange import Completed
from orchestrator.schema.errors import DeviceError
from tests.support.command import need
from tests.support.ssh.sshd import Sshd

START_UP_FILES = {
    "bash": ".bashrc",
    "zsh": ".zshenv",
    "tcsh": ".tcshrc",
    "fish": ".config/fish/config.fish",
}


def visit(transport, folder):
    tool = folder / "tool"
    tool.write_text("#!/bin/sh\necho 'hi!'\n")
    assert transport.run("echo 'a!b'; echo e >&2", 30) == Completed(0, b"a!b\n", b"e\n")
    transport.upload({"tool": tool}, f"{folder}/work", 30)
    lines = []
    assert transport.stream(f"exec {folder}/work/tool", lines.append, 30) == Completed(0, b"", b"")
    assert lines == [b"hi!"]


@pytest.mark.parametrize("shell", START_UP_FILES)
def test_what_a_login_shell_prints_is_left_out(shell, tmp_path, stack, connect):
    server = Sshd(tmp_path / "server", shell=need(shell), environment={"BASH_ENV": "~/.bashrc"})
    start_up = server.home / START_UP_FILES[shell]
    start_up.parent.mkdir(parents=True, exist_ok=True)
    # Without this folder, fish starts to index the manual pages.
    (server.home / ".local/share/fish/generated_completions").mkdir(parents=True)
    start_up.write_text(f"printf Welcome\nsh -c 'printf oops >&2'\ntouch {tmp_path}/greeted\n")
    visit(connect(stack.enter_context(server).address), tmp_path)
    assert (tmp_path / "greeted").exists()


def test_a_server_with_one_session_at_a_time_and_a_banner(tmp_path, stack, connect):
    (tmp_path / "banner").write_text("Authorised use only\n")
    options = ["MaxSessions 1", f"Banner {tmp_path}/banner", "RekeyLimit 1K"]
    visit(connect(stack.enter_context(Sshd(tmp_path, options=options)).address), tmp_path)


def test_an_account_without_a_shell_says_so(tmp_path, stack, connect):
    server = stack.enter_context(Sshd(tmp_path, force_command="echo Not available.; exit 1"))
    with pytest.raises(DeviceError, match=r"did not start /bin/sh \(exit status 1: Not available"):
        connect(server.address).run("true", 30)


@pytest.mark.skipif(not os.access("/dev/full", os.W_OK), reason="needs /dev/full")
def test_a_full_disk_is_named(tmp_path, stack, connect):
    tar = tmp_path / "tar"
    tar.write_text(f'#!/bin/sh\nexec {need("tar")} "$@" -O >/dev/full\n')
    tar.chmod(0o755)
    server = stack.enter_context(Sshd(tmp_path / "server", path=f"{tmp_path}:/usr/bin:/bin"))
    with pytest.raises(DeviceError, match=r"disk that holds .*/work is full"):
        connect(server.address).upload({"a": tar}, f"{tmp_path}/work", 30)
    assert not any((tmp_path / "work").iterdir())

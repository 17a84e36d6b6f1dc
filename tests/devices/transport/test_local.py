import os
import select
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from orchestrator.devices.transport.exchange import Completed
from orchestrator.devices.transport.framing import BOOTSTRAP, shell_script
from orchestrator.devices.transport.local import LocalTransport
from orchestrator.devices.transport.upload import archive_of, pieces_of
from orchestrator.schema.errors import DeviceError, LinkError
from tests.faults.rig import processes_in
from tests.support.command import need

PROGRAMS = ("find", "head", "ls", "mkdir", "mv", "rm", "sleep", "tar", "touch")


@pytest.fixture
def local(stack):
    return lambda *command: stack.enter_context(closing(LocalTransport(*command)))


def test_scripts_are_out_of_reach_of_the_terminals_ctrl_c(local):
    sessions = []
    local().stream("echo $$; read beat", lambda pid: sessions.append(os.getsid(int(pid))), 30)
    assert len(sessions) == 1
    assert sessions[0] != os.getsid(0)


def test_output_renews_the_silence_deadline(local):
    script = "for i in 1 2 3 4 5 6 7 8 9 10 11 12; do echo $i; sleep 0.15; done"
    assert local().stream(script, lambda _: None, 1.5).status == 0


def test_a_qemu_device_is_local_and_imports_no_ssh():
    program = """
import sys
from orchestrator.schema.inventory import Device
from orchestrator.devices.transport import transport_for
print(type(transport_for(Device(name="a", transport="qemu"))).__name__, "paramiko" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program]) == b"LocalTransport False\n"


@pytest.mark.parametrize("shell", ["bash", "busybox"])
def test_requests_work_where_sh_is_bash_as_on_macos_or_busybox(shell, local, tmp_path):
    for name in PROGRAMS:
        (tmp_path / name).symlink_to(need(shell) if shell == "busybox" else shutil.which(name))
    # macOS has no setsid.
    for name in ("sh", "setsid") if shell == "busybox" else ("sh",):
        (tmp_path / name).symlink_to(need(shell))
    transport = local(["env", f"PATH={tmp_path}", f"{tmp_path}/sh", "-c", BOOTSTRAP])
    # Fed its commands on stdin, bash 5.2 crashes on this script.
    assert transport.run("exec 3<&0; echo alive", 30) == Completed(0, b"alive\n", b"")
    assert transport.stream("kill -KILL 0", print, 30).status == 137
    lines, script = [], 'read -r word; echo "$word"'
    transport.upload({"a": Path(__file__)}, f"{tmp_path}/work", 30, then=script)
    assert transport.stream(None, lines.append, 30, [b"more\n"]) == Completed(0, b"", b"")
    assert lines == [b"more"]
    assert (tmp_path / "work/a").read_bytes() == Path(__file__).read_bytes()


def test_a_login_that_sends_stderr_elsewhere_is_not_waited_for(local):
    transport = local(["/bin/sh", "-c", f"exec 2>/dev/null; {BOOTSTRAP}"])
    assert transport.run("echo out; echo lost >&2", 3600) == Completed(0, b"out\n", b"")


def test_a_command_that_is_missing_is_named(local):
    with pytest.raises(DeviceError, match="Cannot start /no/such: No such file"):
        local(["/no/such"]).run("true", 30)


def test_an_upload_that_the_device_gave_up_is_a_link_fault_to_be_retried(local, tmp_path):
    (tmp_path / "big").write_bytes(bytes(300_000))
    # This link passes the start of the archive, and then stays open.
    stalling = '{ dd bs=1 count=100000 2>/dev/null; cat >/dev/null; :; } | /bin/sh -c "$0"'
    # Only the upload's watchdog, which counts single seconds, is quick to give up.
    (tmp_path / "sleep").write_text(f'#!/bin/sh\n[ "$1" = 1 ] || exec {need("sleep")} "$1"\n')
    (tmp_path / "sleep").chmod(0o755)
    path = f"PATH={tmp_path}:{os.environ['PATH']}"
    transport = local(["env", path, "/bin/sh", "-c", stalling, BOOTSTRAP])
    with pytest.raises(LinkError, match="nothing arrives for 303 s"):
        transport.upload({"first": tmp_path / "big"}, f"{tmp_path}/work", 300)
    assert not any((tmp_path / "work").iterdir())


def test_the_upload_watchdog_ends_with_tar_though_the_stage_stays(tmp_path):
    """Else it would later end the script that follows the upload."""
    archive = b"".join(pieces_of(archive_of({"file": Path(__file__)})))
    script = shell_script("upload", folder=tmp_path, stage="stage", bytes=len(archive), seconds=600)
    watched, held = os.pipe()
    with subprocess.Popen(
        ["/bin/sh", "-c", f"rm() {{ :; }}\n{script}"], stdin=subprocess.PIPE, pass_fds=[held]
    ) as shell:
        os.close(held)
        shell.communicate(archive)
    with os.fdopen(watched, "rb") as pipe:
        assert select.select([pipe], [], [], 20)[0], "something still holds the pipe"
    assert (tmp_path / "stage/files").exists()


@pytest.mark.parametrize("sent", ["", "m1:\nhalf of a scr"])
@pytest.mark.parametrize("shell", ["dash", "bash", "busybox"])
def test_nothing_is_left_of_a_shell_that_hears_no_more(shell, sent, tmp_path, eventually):
    (tmp_path / "sh").symlink_to(need(shell))
    command = [tmp_path / "sh", "-c", shell_script("serve", prefix="m", seconds=0.2)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=tmp_path, start_new_session=True, **pipes) as process:
        os.write(process.stdin.fileno(), sent.encode())
        assert process.wait(120) == 75
        eventually(lambda: not processes_in(tmp_path))

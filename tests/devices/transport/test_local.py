import os
import select
import subprocess
import sys
from pathlib import Path

import pytest

from orchestrator.devices.transport.archive import tar_pieces
from orchestrator.devices.transport.framing import BOOTSTRAP, script_request, shell_script
from orchestrator.devices.transport.local import LocalTransport
from orchestrator.schema.errors import LinkError
from tests.support.command import need


def test_scripts_are_out_of_reach_of_the_terminals_ctrl_c():
    sessions = []
    LocalTransport().stream(
        "echo $$; read beat", lambda pid: sessions.append(os.getsid(int(pid))), 30
    )
    assert len(sessions) == 1
    assert sessions[0] != os.getsid(0)


def test_output_renews_the_silence_deadline():
    script = "for i in 1 2 3 4 5 6 7 8 9 10 11 12; do echo $i; sleep 0.15; done"
    assert LocalTransport().stream(script, lambda _: None, 1.5).status == 0


def test_a_qemu_device_is_local_and_imports_no_ssh():
    program = """
import sys
from orchestrator.schema.inventory import Device
from orchestrator.devices.transport.open import transport_for
print(type(transport_for(Device(name="a", transport="qemu"))).__name__, "paramiko" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program]) == b"LocalTransport False\n"


def test_requests_work_where_sh_is_bash_as_on_macos():
    # Fed its commands on stdin, bash 5.2 crashes on this script.
    request = script_request("exec 3<&0; echo alive", "mark:")
    bash = need("bash")
    command = [bash, "--posix", "-c", BOOTSTRAP]
    request = request.replace(b"/bin/sh", f"{bash} --posix".encode())
    done = subprocess.run(command, input=request, capture_output=True, start_new_session=True)
    assert done.stdout == b"mark:\nalive\nmark:0\n"


class Stalling(dict):
    """Files from a controller that does `meanwhile` after the first of them."""

    def __init__(self, file, meanwhile):
        super().__init__(first=file)
        self._meanwhile = meanwhile

    def items(self):
        yield from super().items()
        self._meanwhile()


def test_an_upload_that_the_device_gave_up_is_a_link_fault_to_be_retried(tmp_path, eventually):
    (tmp_path / "big").write_bytes(bytes(300_000))
    work = tmp_path / "work"

    def stall():
        eventually(lambda: work.exists() and not any(work.iterdir()))

    with pytest.raises(LinkError, match="nothing arrives for 4 s"):
        LocalTransport().upload(Stalling(tmp_path / "big", stall), str(work), 1)


def test_the_upload_watchdog_ends_with_tar_though_the_stage_stays(tmp_path):
    """Else it would later signal whichever process had inherited tar's number."""
    script = shell_script("upload", folder=str(tmp_path), stage="stage", seconds="600")
    watched, held = os.pipe()
    with subprocess.Popen(
        ["/bin/sh", "-c", f"rm() {{ :; }}\n{script}"], stdin=subprocess.PIPE, pass_fds=[held]
    ) as shell:
        os.close(held)
        shell.communicate(b"".join(tar_pieces({"file": Path(__file__)})))
    with os.fdopen(watched, "rb") as pipe:
        assert select.select([pipe], [], [], 20)[0], "something still holds the pipe"
    assert (tmp_path / "stage/files").exists()

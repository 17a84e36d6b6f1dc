import os
import subprocess
import sys

from orchestrator.transport.framing import BOOTSTRAP, script_request
from orchestrator.transport.local import LocalTransport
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
from orchestrator.transport.open import transport_for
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

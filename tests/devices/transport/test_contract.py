"""What every transport promises, tried on each of them."""

import os
import shlex
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from orchestrator.devices.transport import transport_for
from orchestrator.devices.transport.exchange import Completed
from orchestrator.schema.build import Target
from orchestrator.schema.errors import DeadlineError, DeviceError, StoppedError
from orchestrator.schema.inventory import Device
from orchestrator.toolchain.link.linking import build_program
from tests.support.command import need_qemu
from tests.support.ssh.dropbear import Dropbear
from tests.support.ssh.sshd import Sshd

MAC_COMMANDS = ("cat", "find", "head", "mkdir", "mv", "rm", "sleep", "tar", "touch", "yes")


@pytest.fixture(scope="module", params=["local", "openssh", "dropbear", "no-setsid", "command"])
def device(request, tmp_path_factory):
    if request.param == "local":
        yield Device(name="here", transport="local")
        return
    if request.param == "command":
        yield Device(name="boxed", transport="command", command=("sh",))
        return
    folder = tmp_path_factory.mktemp(request.param)
    if request.param == "no-setsid":
        for name in MAC_COMMANDS:
            (folder / name).symlink_to(shutil.which(name))
        server = Sshd(folder / "server", path=folder)
    else:
        server = (Dropbear if request.param == "dropbear" else Sshd)(folder)
    with server:
        yield Device(name="board", transport="ssh", ssh=server.address)


@pytest.fixture
def transport(device):
    with closing(transport_for(device)) as transport:
        transport.connect(30)
        yield transport


def test_run_returns_exact_bytes_and_status(transport):
    script = (
        r"""printf 'a\n\n\377\000"é'; echo "it's" '!$x\\' | cat >/dev/null; printf e >&2; exit 3"""
    )
    assert transport.run(script, 30) == Completed(3, b'a\n\n\xff\x00"\xc3\xa9', b"e")
    assert transport.run("cat", 30) == Completed(0, b"", b"")
    assert transport.run("kill -KILL $$", 30).status == 137
    assert transport.run("if then", 30).status == 2


def test_floods_are_capped(transport):
    done = transport.run("yes | head -c 300000 >&2; echo last >&2; echo out", 30)
    assert (done.stdout, len(done.stderr), done.stderr[-5:]) == (b"out\n", 65536, b"last\n")
    with pytest.raises(DeviceError, match="more than 16 MiB"):
        transport.run(f"yes {'x' * 4000}", 60)
    with pytest.raises(DeviceError, match="line of more than 16 MiB"):
        transport.stream("cat /dev/zero", print, 60)


def test_nothing_outlives_the_deadline_and_the_link_stays_usable(transport, tmp_path, ends):
    transport.run("true", 30)
    with pytest.raises(DeadlineError, match="No answer for 1 s"):
        transport.run(f"trap '' TERM HUP; sleep 600 & echo $! >{tmp_path}/pid; wait", 1)
    ends(tmp_path / "pid")
    assert transport.run("echo again", 30).stdout == b"again\n"


def test_run_neither_waits_for_nor_leaves_background_jobs(transport, tmp_path, ends):
    assert transport.run(f"sleep 600 & echo $! >{tmp_path}/pid", 60).status == 0
    ends(tmp_path / "pid")


def test_upload_keeps_odd_names_as_text(transport, tmp_path):
    names = ["-rf", "it's $(x) *", ".hidden", "complete", "라즈베리", "n" * 200]
    source = tmp_path / "source"
    source.write_bytes(os.urandom(600_001))
    folder = tmp_path / "new 'folder\\n" / "$(x)!"
    transport.upload(dict.fromkeys(names, source), str(folder), 30)
    assert sorted(path.name for path in folder.iterdir()) == sorted(names)
    for path in folder.iterdir():
        assert path.read_bytes() == source.read_bytes()
        assert os.access(path, os.X_OK)
        assert path.stat().st_mtime >= source.stat().st_mtime


def test_uploads_of_one_name_at_once_replace_it_whole(device, transport, tmp_path):
    source, folder = tmp_path / "source", tmp_path / "work"
    source.write_bytes(b"old")
    transport.upload({"a": source}, str(folder), 30)
    source.write_bytes(os.urandom(1 << 20))
    with (folder / "a").open("rb") as in_use, closing(transport_for(device)) as other:
        other.connect(30)
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda t: t.upload({"a": source}, str(folder), 30), [transport, other]))
        assert in_use.read() == b"old"
    assert [path.read_bytes() for path in folder.iterdir()] == [source.read_bytes()]


@pytest.mark.sweep
def test_failed_uploads_name_their_cause(transport, tmp_path, eventually):
    source = tmp_path / "source"
    source.write_bytes(bytes(3 << 20))
    with pytest.raises(DeviceError, match=r"Cannot upload to .*Not a directory.*workdir"):
        transport.upload({"a": source}, f"{source}/work", 30)
    with pytest.raises(DeviceError, match="not a plain file name"):
        transport.upload({"../a": source}, f"{tmp_path}/work", 30)
    with pytest.raises(DeviceError, match=r"Cannot read .*missing"):
        transport.upload({"a": source, "b": tmp_path / "missing"}, f"{tmp_path}/work", 30)
    with pytest.raises(DeviceError, match=r"Cannot read .*Is a directory"):
        transport.upload({"a": source, "b": tmp_path}, f"{tmp_path}/work", 30)
    eventually(lambda: (tmp_path / "work").exists() and not any((tmp_path / "work").iterdir()))


def test_stream_hands_over_lines_and_feeds_the_lifeline(transport):
    lines = []
    script = (
        f"# {'long ' * 50_000}\necho one; echo; read beat && printf two; exec /bin/sh -c 'exit 4'"
    )
    assert transport.stream(script, lines.append, 30) == Completed(4, b"", b"")
    assert lines == [b"one", b"", b"two"]


def test_one_shell_serves_every_request(transport, tmp_path):
    lines = []
    first = transport.run("echo $PPID", 30).stdout
    transport.upload({"a": Path(__file__)}, str(tmp_path), 30, then="echo $PPID")
    transport.stream(None, lines.append, 30)
    transport.stream("echo $PPID", lines.append, 30)
    assert lines == [first.strip()] * 2


def test_a_stream_can_be_left_running_and_taken_up_again(transport):
    script = 'echo ready; until [ "$word" ]; do read -r word; done; echo "$word" >&2; exit 5'
    assert transport.stream(script, lambda line: line == b"ready", 30).status is None
    assert transport.is_streaming
    assert transport.stream(None, print, 30, [b"more\n"]) == Completed(5, b"", b"more\n")
    assert not transport.is_streaming


def test_a_script_that_kills_its_group_is_not_a_lost_link(transport):
    assert transport.stream("kill -KILL 0", print, 30).status == 137
    assert transport.run("true", 30).status == 0


def test_silence_ends_a_stream(transport):
    with pytest.raises(DeadlineError, match="while waiting for results"):
        transport.stream("exec cat >/dev/null", print, 0.2)


def test_close_stops_a_stream_and_ends_its_lifeline(transport, tmp_path, ends):
    script = f"echo $$ >{tmp_path}/pid; echo ready; exec cat >/dev/null"
    with pytest.raises(StoppedError):
        transport.stream(script, lambda _: threading.Timer(0.05, transport.close).start(), 60)
    ends(tmp_path / "pid")
    with pytest.raises(StoppedError):
        transport.run("true", 30)


CONTROLLER = """
import sys
from orchestrator.schema.inventory import Device
from orchestrator.devices.transport import transport_for
transport = transport_for(Device.model_validate_json(sys.argv[1]))
transport.connect(30)
transport.run(sys.argv[2], 600)
"""


def test_a_killed_controller_leaves_nothing_running(device, tmp_path, eventually, ends):
    script = f"sleep 600 & echo $! >{tmp_path}/pid; wait"
    command = [sys.executable, "-c", CONTROLLER, device.model_dump_json(), script]
    with subprocess.Popen(command) as controller:
        try:
            eventually((tmp_path / "pid").exists)
        finally:
            controller.kill()
    ends(tmp_path / "pid")


def test_an_aarch64_executable_runs_under_qemu(transport, tmp_path):
    target = Target(os="linux", arch="aarch64", libc="musl")
    program = build_program([Path(__file__).with_name("machine.c")], target)
    transport.upload({"machine": program}, str(tmp_path), 30)
    lines = []
    command = shlex.join([*need_qemu(), f"{tmp_path}/machine"])
    assert transport.stream(f"exec {command}", lines.append, 60).status == 0
    assert lines == [b"aarch64"]

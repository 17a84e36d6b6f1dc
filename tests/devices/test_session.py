"""One connection and one lock, for batch after batch."""

import fcntl
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from orchestrator.devices.conductor.program import build_conductor
from orchestrator.devices.jobs import Commands, Limits
from orchestrator.devices.session import Session
from orchestrator.devices.targets import target_for_profile
from orchestrator.doctor.examine import examine
from orchestrator.schema.errors import BusyError, DeviceError
from orchestrator.schema.events import Notice, Progress
from orchestrator.schema.inventory import Device
from orchestrator.system.process import run_tool
from tests.devices.test_lock import is_free
from tests.faults.rig import eventually
from tests.support.command import need
from tests.support.ssh.link import Link
from tests.support.ssh.sshd import Sshd

LIFELINE_S = 5


@pytest.fixture(scope="module")
def conductor():
    return build_conductor(target_for_profile(None)[0])


class Bench(ExitStack):
    """A device whose every batch is a new program, which tells its conductor's process id."""

    def __init__(self, folder, conductor):
        super().__init__()
        self.folder, self.lock, self.work = folder, folder / "lock", folder / "work"
        self.events, self._conductor, self._programs = [], conductor, 0

    def open(self, transport, limits=None):
        address = None
        if transport == "ssh":
            server = self.enter_context(Sshd(self.folder / "server"))
            self.link = self.enter_context(Link(server.port))
            address = server.address_at(self.link.port)
        places = {"workdir": str(self.work), "lock": str(self.lock)}
        self.device = Device(name="board", transport=transport, ssh=address, pin=False, **places)
        session = Session(self.device, "test", limits or Limits(), self.events.append)
        self.enter_context(closing(session)).arrive()
        return session

    def batch(self, session, before="", padding=0):
        self._programs += 1
        program, outcomes = self.folder / f"program-{self._programs}", []
        record = r"""printf '{"format_version":1,"parent":%s}\n' $PPID"""
        text = f"#!/bin/sh\n{before}\n{record}\nexit\n{program}\n"
        program.write_bytes(text.encode() + os.urandom(padding))
        session.conduct(self._conductor, (), [Commands("a job", program, ((),), outcomes.extend)])
        assert [outcome.status for outcome in outcomes] == ["ok"]
        assert program.read_bytes() in [path.read_bytes() for path in self.work.iterdir()]
        return int(outcomes[0].message.rpartition(":")[2].rstrip("}\n"))

    def said(self, words):
        return any(words in repr(e) for e in self.events if isinstance(e, Notice | Progress))


@pytest.fixture
def bench(tmp_path, conductor):
    with Bench(tmp_path, conductor) as bench:
        yield bench


@pytest.mark.parametrize("transport", ["local", "ssh"])
def test_the_lock_is_held_from_the_first_batch_until_it_is_given_back(bench, transport):
    session = bench.open(transport)
    assert not bench.lock.exists()
    first = bench.batch(session)
    assert not is_free(bench.lock)
    with ThreadPoolExecutor(1) as other_thread:
        assert other_thread.submit(bench.batch, session, padding=3 << 20).result() == first
    assert bench.lock.read_text().startswith(f"orch-device-lock-1 {first} ")
    session.release()
    assert (is_free(bench.lock), bench.lock.read_text()) == (True, "")
    assert bench.batch(session) != first
    assert not is_free(bench.lock)
    session.close()
    eventually(lambda: is_free(bench.lock), "the lock")
    assert transport == "local" or bench.link.connections == 1


def test_another_run_is_kept_out_between_batches_and_told_by_whom(bench):
    session = bench.open("local")
    first = bench.batch(session)
    with pytest.raises(BusyError, match=f"run test, process {first} "):
        bench.batch(bench.open("local", Limits(timeout_s=1, wait_s=0.1)))
    seen = examine(bench.device, bench.open("local"))
    assert f"run test, process {first} " in seen.readings["lock_holder"]
    assert bench.batch(session) == first


def test_a_tar_that_leaves_its_padding_unread_spoils_no_later_batch(bench, monkeypatch):
    (head := bench.folder / "head").write_text("#!/bin/sh\nexec dd bs=1 count=$(($2 - 512))\n")
    (tar := bench.folder / "tar").write_text(
        f'#!/bin/sh\n{{ cat; {need("head")} -c 512 /dev/zero; }} | {need("tar")} "$@"\n'
    )
    head.chmod(0o755)
    tar.chmod(0o755)
    monkeypatch.setenv("PATH", f"{bench.folder}:{os.environ['PATH']}")
    session = bench.open("local")
    assert bench.batch(session) == bench.batch(session)


@pytest.mark.parametrize("machine_lock", ["lock", "machine.lock"])
def test_builds_run_between_batches_and_never_during_one(bench, monkeypatch, machine_lock):
    monkeypatch.setenv("ORCH_LOCK", str(machine := bench.folder / machine_lock))
    monkeypatch.setattr("orchestrator.system.process.MEASUREMENT_WAIT_S", float("inf"))
    session, hold, began = bench.open("local"), bench.folder / "hold", bench.folder / "began"
    first = bench.batch(session)
    hold.touch()
    tool = ["sh", "-c", 'touch "$1"; while [ -e "$2" ]; do sleep 0.02; done', "sh", began, hold]
    with ThreadPoolExecutor() as pool, ExitStack() as ending:
        ending.callback(session.close)
        ending.callback(hold.unlink, missing_ok=True)
        pool.submit(run_tool, tool, bench.folder)
        eventually(began.exists, "the build")
        second = pool.submit(bench.batch, session, f"rm {began}; until [ -e {began} ]; do :; done")
        eventually(lambda: bench.said("held by a build"), "the batch to wait")
        assert began.exists()
        hold.unlink()
        eventually(lambda: not began.exists(), "the batch")
        with machine.open() as file, pytest.raises(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        began.touch()
        assert second.result() == first


@pytest.mark.slow
def test_the_lifeline_is_kept_up_between_batches_and_a_frozen_link_frees_the_lock(bench):
    session = bench.open("ssh", Limits(timeout_s=LIFELINE_S))
    first = bench.batch(session)
    for _ in range(LIFELINE_S + 2):
        eventually(lambda sent=bench.link.bytes_up: bench.link.bytes_up > sent, "a heartbeat")
    assert bench.batch(session) == first
    bench.link.freeze()
    eventually(lambda: is_free(bench.lock), "the lock")
    bench.link.thaw()
    assert bench.batch(session) != first
    assert bench.said("Connecting again (1 of 2)")


CONTROLLER = """
import os, pathlib, signal, sys
from orchestrator.devices.jobs import Commands, Limits
from orchestrator.devices.session import Session
from orchestrator.schema.inventory import Device
session = Session(Device.model_validate_json(sys.argv[1]), "doomed", Limits(3600), lambda _: None)
session.arrive()
conductor, program = map(pathlib.Path, sys.argv[2:])
session.conduct(conductor, (), [Commands("a job", program, ((),), lambda _: None)])
os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.mark.parametrize("transport", ["local", "ssh"])
def test_a_controller_that_dies_between_batches_frees_the_lock(bench, conductor, transport):
    bench.open(transport)
    (program := bench.folder / "program").write_text("#!/bin/sh\n")
    command = [sys.executable, "-c", CONTROLLER, bench.device.model_dump_json(), conductor, program]
    assert subprocess.run(command).returncode == -signal.SIGKILL
    eventually(lambda: is_free(bench.lock), "the lock")


def test_a_later_upload_that_fails_is_named_and_gives_the_lock_back(bench):
    session = bench.open("local")
    bench.batch(session)
    for path in bench.work.iterdir():
        path.unlink()
    bench.work.rmdir()
    with pytest.raises(DeviceError, match=r"Cannot upload to .*/work \(No such file.*`workdir`"):
        bench.batch(session, padding=1 << 20)
    assert is_free(bench.lock)

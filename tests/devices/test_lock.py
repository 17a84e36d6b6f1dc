"""The device lock: one holder across controllers and users, and no harm to other files."""

import fcntl
import itertools
import json
import os
import signal
import threading

import pytest

from orchestrator.system.process import run_tool
from tests.devices.conftest import RUN
from tests.support.command import need


def is_free(lock):
    with lock.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


def test_a_second_controller_is_told_who_holds_it_and_gives_busy(lab):
    first, conductor = lab.start_held(LOGNAME="colleague")
    assert lab.lock.stat().st_mode & 0o777 == 0o666
    _, result = lab.run("--timeout", "2", status=1)
    assert result.status == "busy"
    assert "by colleague on " in result.message
    assert f"process {conductor} on the device" in result.message

    (finding,) = (row for row in lab.doctor() if row["check"] == "lock")
    assert (finding["state"], "held by colleague on " in finding["fact"]) == ("warning", True)
    lab.release()
    assert json.loads(first.communicate()[0])["rows"][0]["status"] == "ok"
    assert lab.lock.read_text() == ""


def test_it_dies_with_its_holder_and_the_run_that_waited_goes_ahead(lab):
    _, conductor = lab.start_held()
    second = lab.start()
    lab.wait_to_hear(second, "waiting for the lock")
    os.kill(conductor, signal.SIGKILL)
    lab.release()
    assert json.loads(second.communicate()[0])["rows"][0]["status"] == "ok"


def test_a_killed_holders_name_is_not_given_to_the_next(lab):
    _, conductor = lab.start_held(LOGNAME="colleague")
    os.kill(conductor, signal.SIGKILL)
    with lab.lock.open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        assert "left no name" in lab.wait_to_hear(lab.start(), "waiting for the lock")


def test_another_users_lock_file_serves_though_it_cannot_be_written(lab):
    lab.lock.touch(0o444)
    if os.getuid() == 0:
        # Root keeps its number, but loses its right to write to others' files.
        os.chown(lab.lock, 65534, 65534)
        lab.prefix = [need("setpriv"), "--bounding-set=-dac_override"]
    process, _ = lab.start_held()
    assert (is_free(lab.lock), lab.lock.read_text()) == (False, "")
    lab.release()
    assert process.wait() == 0


def test_a_file_that_is_not_orchs_is_never_written(lab):
    notes = "orch run --hosts lab.yaml\nis how we measure\n"
    lab.lock.write_text(notes)
    lab.run()
    assert lab.lock.read_text() == notes


def test_a_stuck_conductor_of_the_same_run_does_not_hang_its_resumption(lab):
    first, conductor = lab.start_held()
    os.kill(conductor, signal.SIGSTOP)
    try:
        first.kill()
        first.wait()
        (row,) = lab.orch(*RUN, "--resume", "latest", "--timeout", "2", status=1).rows
    finally:
        os.kill(conductor, signal.SIGKILL)
    assert (row["status"], f"process {conductor} " in row["message"]) == ("busy", True)


def test_no_build_runs_during_a_local_measurement_though_it_has_its_own_lock(lab):
    process, _ = lab.start_held()
    built = lab.folder / "built"
    build = threading.Thread(target=run_tool, args=(["touch", built], lab.folder))
    build.start()
    build.join(0.5)
    assert not built.exists()
    lab.release()
    build.join()
    assert (built.exists(), process.wait()) == (True, 0)


@pytest.mark.parametrize("name", ["board.lock", "machine.lock"])
def test_a_local_measurement_waits_for_a_build_under_way(lab, monkeypatch, name):
    monkeypatch.setenv("ORCH_LOCK", str(lab.folder / name))
    hold, began = lab.board.write("hold", ""), lab.folder / "began"
    tool = ["sh", "-c", 'touch "$1"; while [ -e "$2" ]; do sleep 0.02; done', "sh", began, hold]
    threading.Thread(target=run_tool, args=(tool, lab.folder)).start()
    lab.wait_for(began.exists)
    assert "held by a build" in lab.wait_to_hear(lab.start(), "waiting for the lock")


def test_two_devices_of_one_run_take_turns_and_blame_nobody(lab):
    (device,) = json.loads((lab.folder / "lab.yaml").read_text())["devices"].values()
    (lab.folder / "lab.yaml").write_text(json.dumps({"devices": {"a": device, "b": device}}))
    process, _ = lab.start_held()
    said = list(itertools.takewhile(lambda line: "taking turns" not in line, process.stderr))
    assert process.poll() is None
    lab.release()
    said += process.stderr
    assert (process.wait(), [line for line in said if " on the device" in line]) == (0, [])

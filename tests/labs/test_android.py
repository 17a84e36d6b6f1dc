"""`transport: adb`, through the real adb and adbd, with mksh and toybox. No phone is involved."""

import signal

import pytest
from elftools.elf.elffile import ELFFile

from tests.support.board import set_phone
from tests.support.folders import script
from tests.support.labs.android import Adb


@pytest.fixture
def adb(tmp_path_factory):
    with Adb(tmp_path_factory.mktemp("adb")) as started:
        yield started


@pytest.fixture
def phone(adb):
    phone = adb.phone("SYNTHETIC1")
    phone.serial, phone.work = adb.attach(phone.port), phone.tmp / "orch"
    return phone


@pytest.fixture
def user(adb, new_user):
    user = new_user(adb)
    user.has(phone={"transport": "adb"})
    return user


def test_static_executables_run_in_data_local_tmp(user, phone):
    whole = script(user.folder, "whole", "pwd | grep ^/data/local/tmp/ && ! ln run.sh linked")
    rows = user.json("run", "-k", "steady", "-k", whole, "--budget=0.001").rows
    assert {row["status"] for row in rows} == {"ok"}
    programs = [file for file in phone.work.iterdir() if file.read_bytes()[:4] == b"\x7fELF"]
    for program in programs:
        with program.open("rb") as file:
            assert not [*ELFFile(file).iter_segments("PT_INTERP")]
    assert len(programs) > 3 and {each.name for each in phone.tmp.iterdir()} == {
        "orch",
        "orch.lock",
    }
    facts = user.stored().devices["phone"].facts
    assert (facts.android, facts.model, facts.hostname) == ("15", "Synthetic Phone", "SYNTHETIC1")
    assert "uploading" not in user.run().stderr


def test_heat_and_the_battery_are_read(user, phone):
    user.run()
    health = user.stored().results[0].health[0]
    assert (health.temp_c, health.battery_percent, health.on_battery) == (41, 80, False)
    set_phone(phone, status=3, cpu_c=90.0, level=9, usb=False)
    warnings = " ".join(user.run().rows[0]["warnings"])
    assert "spoiled rounds (thermal pressure)" in warnings and "on battery" in warnings
    found = {check for (_, check), row in user.doctor().items() if row["state"] == "warning"}
    assert found == {"temperature", "throttling", "battery"}


def test_each_state_has_its_own_message(user, adb):
    def said():
        return user.run(status=1).rows[0]["message"]

    assert "no device attached" in said()
    locked = adb.attach(adb.locked_phone(), "unauthorized")
    assert (
        "is unauthorized" in said()
        and "Always allow" in user.doctor(status=1)["phone", "login"]["fix"]
    )
    gone = adb.phone("SYNTHETIC2")
    serial = adb.attach(gone.port)
    assert "several devices attached" in (message := said())
    assert locked in message and serial in message
    user.has(phone={"serial": "ELSEWHERE"})
    assert "has no device ELSEWHERE, only" in said()
    user.has(phone={"serial": serial})
    gone.adbd.kill()
    adb.wait_until(lambda: "offline" in adb.ask("adb", "devices"), "it is offline")
    assert "is offline" in said()


def test_a_phone_on_the_network_is_connected_to(user, adb):
    user.has(phone={"serial": f"127.0.0.1:{adb.phone('SYNTHETIC3').port}"})
    assert {row["status"] for row in user.run().rows} == {"ok"}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "SIGKILL"])
def test_nothing_runs_on_after_orch(user, phone, adb, number):
    adb.ask("adb", "shell", "mkdir", "/data/local/tmp/orch")
    running = user.start_held(phone.work)
    running.signal(number)
    running.finish(130 if number == signal.SIGINT else -number)
    user.expect_no_process()
    adb.wait_until(lambda: adb.ask("pgrep", "-u", 2000) == str(phone.adbd.pid), "adbd alone runs")


def test_a_lost_link_is_taken_up_again(user, phone, adb):
    adb.ask("adb", "shell", "mkdir", "/data/local/tmp/orch")
    user.has(phone={"serial": phone.serial})
    running = user.start_held(phone.work)
    adb.ask("adb", "disconnect", phone.serial)
    running.wait_for(lambda: "Connecting again" in running.stderr, "the loss")
    user.release()
    assert {row["status"] for row in running.finish(0).rows} == {"ok"}


def test_every_command(user, phone):
    assert user.try_every_command("phone")["member"] is None

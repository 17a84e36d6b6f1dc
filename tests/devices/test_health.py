"""Heat and power: read around the rounds, waited for, and held against the rounds they spoil."""

import os
import subprocess

import pytest

from orchestrator.devices.health import parse_readings
from orchestrator.devices.transport.framing import SCRIPTS
from tests.support.board import CPUS
from tests.support.command import need

TEMPERATURE = "sys/class/thermal/thermal_zone0/temp"


def flags_in_the_rounds(board, once, afterwards):
    """vcgencmd says all is well until a round has run."""
    board.command(
        "vcgencmd",
        f"""if [ ! -e "$root/rounds" ]; then echo throttled=0x0
        elif mkdir "$root/answered"; then echo throttled={once:#x}
        else echo throttled={afterwards:#x}; fi""",
    )


def readings(board, *words, shell=("/bin/sh",)):
    command = [*shell, SCRIPTS / "health.sh", *words]
    printed = subprocess.check_output(command, env={**os.environ, **board.environment}, text=True)
    return parse_readings(printed)


def test_readings_are_stored_and_trouble_before_the_run_is_not_held_against_it(lab):
    lab.board.answers("vcgencmd", {"get_throttled": "throttled=0x50000"})
    lab.board.write("sys/class/thermal/thermal_zone1/temp", 51500)
    lab.board.for_each_core("cpufreq/scaling_governor", "ondemand")
    ran, result = lab.run()
    assert len(result.health) >= 2
    assert {
        (each.temp_c, each.clock_mhz, each.load, each.governor, each.throttle_flags)
        for each in result.health
    } == {(51.5, 2400, 0.25, "ondemand", 0x50000)}
    assert not any(launch.spoiled for launch in result.launches)
    assert "throttl" not in ran.stdout
    # Nobody asked for another governor.
    assert set(lab.board.read("governors-seen").split()) == {"ondemand"}


@pytest.mark.parametrize(
    ("once", "afterwards", "reason"),
    [(0x40004, 0x40000, "throttled"), (0x10000, 0x10000, "undervoltage")],
    ids=["throttled at a reading", "a dip between two readings"],
)
def test_spoiled_rounds_are_taken_again(lab, once, afterwards, reason):
    flags_in_the_rounds(lab.board, once, afterwards)
    ran, result = lab.run()
    marks = [launch.spoiled for launch in result.launches]
    assert (marks[0], marks[-6:]) == (reason, [None] * 6)
    assert f"were spoiled ({reason}) and left out" in " ".join(ran.rows[0]["warnings"])


def test_rounds_that_cannot_be_had_clean_are_kept_and_marked_in_the_table(lab):
    flags_in_the_rounds(lab.board, 0x50005, 0x50005)
    _, result = lab.run()
    assert {launch.spoiled for launch in result.launches} == {"undervoltage"}
    table = " ".join(lab.report().split())
    assert "Rests on spoiled rounds (undervoltage)" in table


def test_nothing_is_launched_until_the_device_is_below_max_temp_c(lab):
    lab.configure(max_temp_c=60)
    lab.board.write(TEMPERATURE, 72000)
    process = lab.start()
    lab.wait_to_hear(process, "cooling down, at 72 °C")
    lab.board.write("cooler", 55000).replace(lab.board.root / TEMPERATURE)
    assert "max_temp_c" not in process.communicate()[0]
    assert process.returncode == 0
    assert set(lab.board.read("temperatures-seen").split()) == {"55000"}


def test_the_wait_for_a_device_that_stays_hot_ends_and_the_row_says_so(lab):
    lab.configure(max_temp_c=40)
    ran, _ = lab.run("--timeout", "3")
    assert "It started at 45 °C, not below max_temp_c (40)" in " ".join(ran.rows[0]["warnings"])


def test_guards_with_no_sensor_say_so_once(lab):
    lab.configure(max_temp_c=60)
    (lab.board.root / TEMPERATURE).unlink()
    lab.board.write("proc/device-tree/model", "Raspberry Pi (synthetic)")
    lab.board.answers("vcgencmd", {"get_throttled": "Can't open device file: /dev/vcio"})
    ran, result = lab.run()
    assert ran.stderr.count("max_temp_c does nothing") == 1
    assert ran.stderr.count("group `video`") == 1
    assert {(each.temp_c, each.throttle_flags) for each in result.health} == {(None, None)}


@pytest.mark.parametrize("shell", ["sh", "bash", "busybox sh"])
def test_the_kernels_own_alarms_spoil_rounds_too(lab, shell):
    program, *applet = shell.split()
    board, shell = lab.board, (need(program), *applet)
    board.write(f"{CPUS}/cpu4/cpufreq/related_cpus", "4 5")
    for number, kind in enumerate(("pwm-fan", "cpufreq-cpu0", "cpufreq-cpu4")):
        board.write(f"sys/class/thermal/cooling_device{number}/type", kind)
        state = board.write(f"sys/class/thermal/cooling_device{number}/cur_state", 2)
    assert readings(board, "4", shell=shell)["spoiled"] == "throttled"
    state.write_text("0\n")
    board.write("sys/class/hwmon/hwmon1/name", "rpi_volt")
    alarm = board.write("sys/class/hwmon/hwmon1/in0_lcrit_alarm", 0)
    assert "spoiled" not in readings(board, "4", shell=shell)
    alarm.write_text("1\n")
    assert readings(board, "4", shell=shell)["spoiled"] == "undervoltage"


def test_ceilings_measured_on_a_throttled_board_come_with_a_notice(lab):
    lab.board.answers("vcgencmd", {"get_throttled": "throttled=0x4"})
    said = lab.orch("calibrate").stderr
    assert "board: throttled" in said and "while measuring its ceilings" in said

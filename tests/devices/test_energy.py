"""Meters, in the formats of their documentation. Every reading here is synthetic."""

import pytest

from orchestrator.devices.conductor.messages import Metered
from orchestrator.devices.energy.meters import chosen_meter, meters_in
from orchestrator.devices.energy.readings import NoEnergyError, energy_of
from orchestrator.schema.errors import DeviceError
from orchestrator.schema.inventory import Device
from tests.support.folders import script

MS = 1_000_000
PMIC = """\
   3V3_SYS_A current(1)=0.10000000A
  VDD_CORE_A current(7)=2.00000000A
   3V3_SYS_V volt(9)=3.30000000V
  VDD_CORE_V volt(15)=0.90000000V
     EXT5V_V volt(24)=5.10000000V"""
RAPL = {"name": "package-0", "energy_uj": 1, "max_energy_range_uj": 1_000_000}
BATTERY = {"type": "Battery", "status": "Discharging", "current_now": -1, "voltage_now": 1}
PHONE = {"power_supply/battery": BATTERY, "power_supply/usb": {"type": "USB", "online": 0}}
GAUGE = {"hwmon/hwmon2": {"name": "apm_xgene", "power1_label": "CPU power", "power1_input": 1}}
ACPI = {"name": "power_meter", "power1_average": 3_000_000, "power1_average_interval": 50}
JETSON = {"hwmon/hwmon1": {"name": "ina3221", "in1_label": "VDD_IN", "curr1_input": 1}}


def meter_of(folders, meter=True, pmic=""):
    lines = [
        f"{at}/{file}:{value}" for at, files in folders.items() for file, value in files.items()
    ]
    meters = meters_in({"sysroot": "", "meters": "\n".join(lines), "pmic": pmic})
    return chosen_meter(Device(name="d", transport="local", meter=meter), meters)


def joules(meter, reading_at, timed_ms=900, calls=1000):
    """Of a stretch from 100 ms to 1,000 ms, read every 10 ms."""
    readings = "".join(f"@{ms * MS}\n{reading_at(ms)}\n" for ms in range(0, 1100, 10))
    times = {"start_ns": 100 * MS, "end_ns": 1000 * MS, "timed_ns": timed_ms * MS}
    event = Metered(
        format_version=1, event="metered", entry=0, calls=calls, readings=readings, **times
    )
    return energy_of(meter, event).call_joules


@pytest.mark.parametrize(
    ("folders", "pmic", "reading_at", "watts"),
    [
        ({"powercap/intel-rapl:0": RAPL}, "", lambda ms: 7000 * ms % 1_000_000, 7),
        ({"powercap/intel-rapl:0": RAPL}, "", lambda ms: 3000 * (ms - ms % 170) % 1_000_000, 3),
        (GAUGE, "", lambda ms: 1_000_000 if ms < 350 else 4_500_000, 4.5),
        (JETSON, "", lambda ms: "5000\n1200", 6),
        ({}, PMIC, lambda ms: PMIC, 0.33 + 1.8),
        (PHONE, "", lambda ms: f"Discharging\n0\n{-500_000 - ms % 20}\n4000000", 2),
    ],
    ids=[
        "a counter that wraps",
        "a slow counter",
        "a gauge that lags",
        "a rail",
        "pmic",
        "battery",
    ],
)
def test_joules_are_the_meters_power_times_a_calls_time(folders, pmic, reading_at, watts):
    assert joules(meter_of(folders, pmic=pmic), reading_at) == pytest.approx(watts * 0.9e-3, 1e-4)


def test_sockets_are_added_up_and_nothing_is_counted_twice():
    meter = meter_of(
        {
            "powercap/intel-rapl-mmio:0": RAPL,
            "powercap/intel-rapl:0": RAPL,
            "powercap/intel-rapl:0:0": RAPL | {"name": "core"},
            "powercap/intel-rapl:1": RAPL | {"name": "package-1"},
        }
    )
    assert (
        meter.description == "powercap/package, which covers the whole CPU package, summed over 2"
    )
    assert joules(meter, lambda ms: f"{ms * 100}\n{ms * 300}") == pytest.approx(0.4 * 0.9e-3)


@pytest.mark.parametrize(
    ("folders", "reading_at", "words"),
    [
        ({"powercap/intel-rapl:0": RAPL}, lambda ms: ms // 600, "moved too seldom"),
        ({"hwmon/hwmon0": {"name": "cpu", "energy1_input": 1}}, lambda ms: ms % 500, "went back"),
        (GAUGE, lambda ms: "" if ms == 700 else 5, "could not always be read"),
        (GAUGE, lambda ms: 0, "showed no power"),
        (GAUGE, lambda ms: 4294967295000, "impossible"),
        ({"powercap/intel-rapl:0": RAPL}, lambda ms: ms % 500, "jumped"),
        (PHONE, lambda ms: f"Charging\n1\n{500_000 + ms}\n4000000", "unplugged"),
        (PHONE, lambda ms: f"Discharging\n1\n{500_000 + ms}\n4000000", "unplugged"),
        (PHONE, lambda ms: f"Discharging\n0\n{500 + ms % 20}\n4000000", "Linux's units"),
        (PHONE, lambda ms: "Discharging\n0\n500000\n4000000", "its reading is old"),
    ],
)
def test_readings_that_do_not_show_it_give_no_figure(folders, reading_at, words):
    with pytest.raises(NoEnergyError, match=words):
        joules(meter_of(folders), reading_at)


def test_a_stretch_that_is_not_mostly_calls_gives_no_figure():
    with pytest.raises(NoEnergyError, match="would be metered too"):
        joules(meter_of(GAUGE), lambda ms: 5_000_000, timed_ms=800)


@pytest.mark.parametrize(
    "folders",
    [
        {},
        {"hwmon/hwmon0": {"name": "amdgpu", "power1_label": "PPT", "power1_input": 1}},
        {"hwmon/hwmon0": {"name": "ina226", "power1_input": 1}},
        {"powercap/intel-rapl:0": {"name": "package-0"}},
        {"hwmon/hwmon0/device": ACPI | {"power1_average_interval": 300_000}},
        {"powercap/dtpm:0": {"name": "cpu0-cpufreq", "power_uw": 1}},
        {"power_supply/battery": BATTERY | {"status": "Full"}},
        {"power_supply/mouse": BATTERY | {"scope": "Device"}},
    ],
)
def test_a_meter_that_may_not_cover_the_cpu_is_not_taken(folders):
    assert meter_of(folders) is None


def test_the_inventory_can_name_a_meter_or_none():
    folders = GAUGE | {"hwmon/hwmon0": {"name": "ina226", "power1_input": 1}}
    assert meter_of(folders, "ina226/hwmon0/power1").sources == (
        "/sys/class/hwmon/hwmon0/power1_input",
    )
    assert meter_of(folders, False) is None
    with pytest.raises(DeviceError, match=r"no meter 'ina226/power1'.*Did you mean"):
        meter_of(folders, "ina226/power1")


def test_a_run_gives_joules_beside_time_and_says_what_they_cover(lab):
    (row,) = lab.run()[0].rows
    assert (row["joules"], row["meter"], row["member"]) == (None, None, None)
    assert "energy" not in lab.report()

    lab.board.answers("vcgencmd", {"get_throttled": "throttled=0x0", "pmic_read_adc": PMIC})
    ran, result = lab.run()
    (row,), energy = ran.rows, result.energy
    assert set(energy.watts) == {0.33 + 1.8} and energy.timed_ns > 1350 * MS
    assert row["joules"] == pytest.approx(2.13 * energy.timed_ns / energy.calls / 1e9)
    assert 1 / 20 < energy.timed_ns / energy.calls / row["median_ns"] < 20
    report = " ".join(lab.report().split())
    assert "time energy speed-up" in report and "but not USB, HATs" in report
    assert "PMIC's rails" in next(r["fact"] for r in lab.doctor() if r["check"] == "energy")


@pytest.mark.slow
def test_a_program_is_metered_only_if_its_whole_process_is_timed(lab):
    for file, value in (ACPI | {"power1_oem_info": "CPU Power Socket 0"}).items():
        lab.board.write(f"sys/class/hwmon/hwmon2/device/{file}", value)
    whole = script(lab.folder, "whole", "sleep 0.8")
    own = script(
        lab.folder, "own", "echo took 5", r"timing: {pattern: 'took (?P<value>\d)', unit: s}"
    )
    rows = lab.orch("run", "-k", whole, "-k", own, "--budget=0.01", "--format=json").rows
    assert rows[0]["joules"] >= 3 * 0.8 and rows[1]["joules"] is None
    assert rows[0]["meter"].endswith("which covers what the device calls 'CPU Power Socket'")


def test_a_slow_meter_gets_a_longer_stretch():
    assert meter_of({"hwmon/hwmon0/device": ACPI | {"power1_average_interval": 1000}}).window_s == 3


def test_a_throttled_stretch_gives_no_figure(lab):
    """The meter's first reading throttles the board, after its clean rounds."""
    lab.board.write("pmic", PMIC)
    throttled = '[ -e "$root/asked" ] && echo throttled=0x4 || echo throttled=0x0'
    metered = '[ -e "$root/probed" ] && touch "$root/asked"; touch "$root/probed"; cat "$root/pmic"'
    lab.board.command("vcgencmd", f"case $1 in get_*) {throttled} ;; *) {metered} ;; esac")
    ran, _ = lab.run()
    assert (ran.rows[0]["joules"], ran.rows[0]["spoiled_rounds"]) == (None, 0)
    assert "for the meter, the device reported: throttled" in ran.stderr

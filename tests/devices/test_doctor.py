"""`orch doctor` names each problem with its fix, and fails only for what would fail a run."""

import json
import os
import subprocess

import pytest

from orchestrator.doctor.findings import Checkup, Finding, render_checkups
from orchestrator.doctor.lab import check_lab
from orchestrator.schema.events import ignore
from orchestrator.schema.request import Request
from tests.support.board import arm_board
from tests.support.captures import capture
from tests.support.command import ORCH, need
from tests.support.ssh.sshd import Sshd, free_port, make_key


def troubles(rows):
    return {(r["device"], r["check"]): r for r in rows if r["state"] not in ("ok", "unknown")}


@pytest.fixture
def findings(lab, monkeypatch):
    """Those on the lab's board, by check, without the cost of starting the command."""

    def check(board=lab.board, **keys):
        lab.configure(**keys)
        for name, value in board.environment.items():
            monkeypatch.setenv(name, value)
        _, device = check_lab(
            Request(hosts=str(lab.folder / "lab.yaml"), results=lab.folder), ignore
        )
        return {finding.check: finding for finding in device.findings}

    return check


def test_a_healthy_board_is_all_ok_and_left_as_it_was(lab):
    def contents():
        files = (path for path in lab.folder.rglob("*") if path.is_file())
        return {path: path.read_bytes() for path in files}

    lab.board.for_each_core("cpufreq/scaling_governor", "ondemand")
    lab.configure(governor="performance")
    before = contents()
    rows = lab.doctor()
    assert {row["state"] for row in rows if row["device"] or row["check"] == "toolchain"} == {"ok"}
    assert {"governor", "load", "temperature", "power"} <= {row["check"] for row in rows}
    assert contents() == before


def test_what_only_puts_numbers_in_doubt_is_a_warning_with_a_fix(lab):
    lab.board.for_each_core("cpufreq/scaling_governor", "ondemand")
    lab.board.write("proc/loadavg", "999.00 1.00 1.00 1/100 100")
    lab.board.write("sys/class/thermal/thermal_zone0/temp", 83000)
    lab.board.answers("vcgencmd", {"get_throttled": "throttled=0x50004"})
    found = {check: row for (device, check), row in troubles(lab.doctor()).items() if device}
    assert set(found) == {"governor", "load", "temperature", "throttling", "power"}
    assert all(row["state"] == "warning" and row["fix"] for row in found.values())
    assert "now" in found["throttling"]["fact"]
    assert "since boot" in found["power"]["fact"]


def test_what_cannot_be_read_is_unknown(findings, tmp_path):
    board = arm_board(tmp_path / "pi", capture("pi5.cpuinfo.txt"))
    board.answers("vcgencmd", {})
    board.answers("df", {})
    found = findings(board)
    unknown = {check for check, finding in found.items() if finding.state == "unknown"}
    assert unknown == {"work folder", "governor", "temperature", "throttling", "power"}
    assert "video" in found["throttling"].fix


@pytest.mark.parametrize(
    ("keys", "check", "state", "words"),
    [
        ({"launcher": ["no-such $(launcher)"]}, "launcher", "problem", "no-such $(launcher)"),
        ({"launcher": ["/etc/passwd"]}, "launcher", "problem", "no program"),
        ({"workdir": "/etc/passwd/work"}, "work folder", "problem", "Not a directory"),
        ({"lock": "/no/such/folder/lock"}, "lock", "problem", "cannot be created"),
        ({"pin": 1000}, "pin", "problem", "core 1000"),
        ({"cpu": "cortex-a999"}, "profile", "problem", "cortex-a999"),
        ({"governor": "fastest"}, "governor", "warning", "no governor 'fastest'"),
        ({"max_temp_c": 40}, "temperature", "warning", "a run would wait"),
    ],
)
def test_an_inventory_key_that_the_device_cannot_meet(findings, keys, check, state, words):
    finding = findings(**keys)[check]
    assert (finding.state, words in finding.fact, bool(finding.fix)) == (state, True, True)


def test_a_32_bit_system_is_a_problem(findings, tmp_path):
    finding = findings(arm_board(tmp_path / "pi", capture("pi5.cpuinfo.txt"), bits=32))["system"]
    assert (finding.state, "32-bit" in finding.fact) == ("problem", True)
    assert "Raspberry Pi OS (64-bit)" in finding.fix


def test_another_board_than_the_profile_and_a_slow_core_are_warnings(findings, tmp_path):
    board = arm_board(tmp_path / "rk", capture("rk3588.cpuinfo.txt"))
    found = findings(board, profile="raspberry-pi-5", pin=0)
    assert (found["profile"].state, found["pin"].state) == ("warning", "warning")
    assert "4, 5, 6, 7" in found["pin"].fix


def test_full_noexec_and_read_only_work_folders(tmp_path):
    unshare = [need("unshare"), "--user", "--map-root-user", "--mount"]
    if subprocess.run([*unshare, "mount", "-t", "tmpfs", "tmpfs", tmp_path]).returncode:
        pytest.skip("needs user namespaces")
    options = {"full": "size=64k", "noexec": "noexec", "read-only": "ro"}
    devices = {name: {"transport": "local", "workdir": f"{tmp_path}/{name}/w"} for name in options}
    (tmp_path / "lab.yaml").write_text(json.dumps({"devices": devices}))
    steps = [f"mkdir {name}; mount -t tmpfs -o {o} tmpfs {name}" for name, o in options.items()]
    script = "; ".join([*steps, "head -c 65536 /dev/zero >full/filler", 'exec "$@"'])
    doctor = [*ORCH, "doctor", "--hosts", "lab.yaml", "--format", "json", "--results", "full"]
    done = subprocess.run(
        [*unshare, "sh", "-ec", script, "sh", *doctor], cwd=tmp_path, capture_output=True
    )
    found = troubles(json.loads(done.stdout)["rows"])
    assert (done.returncode, found[None, "results"]["state"]) == (1, "problem")
    for name, words in {
        "full": "is full",
        "noexec": "noexec mount",
        "read-only": "Read-only",
    }.items():
        row = found[name, "work folder"]
        assert (row["state"], words in row["fact"]) == ("problem", True)
        assert "`workdir`" in row["fix"]


def test_logins_and_host_keys_are_told_apart_and_cost_no_other_device(orch, tmp_path):
    with Sshd(tmp_path / "good") as good, Sshd(tmp_path / "shut") as shut:
        shut.authorized_keys.write_text(make_key(tmp_path / "another_key"))
        (tmp_path / "empty").touch()
        devices = {
            "good": good.device(),
            "stranger": good.device(known_hosts=str(tmp_path / "empty")),
            "reinstalled": good.device(known_hosts=str(shut.known_hosts)),
            "shut": shut.device(),
            "off": good.device(port=free_port()),
            "unset": {"host": "${PI5_HOST}", "optional": True},
        }
        (tmp_path / "lab.yaml").write_text(json.dumps({"devices": devices}))
        rows = orch("doctor", "--hosts", "lab.yaml", "--format", "json", status=1).rows
    problems = {key: row["fix"] for key, row in troubles(rows).items() if row["state"] == "problem"}
    assert set(problems) == {
        ("stranger", "host key"), ("reinstalled", "host key"), ("shut", "login"),
        ("off", "connection"),
    }  # fmt: skip
    assert "ssh-keygen -R" in problems["reinstalled", "host key"]
    assert "ssh-copy-id" in problems["shut", "login"]
    states = {(row["device"], row["check"]): row["state"] for row in rows}
    assert (states["good", "login"], states["unset", "inventory"]) == ("ok", "skipped")


def test_the_controllers_faults_are_found_and_nothing_is_downloaded(orch, tmp_path):
    (tmp_path / "file").touch()
    devices = {"far": {"host": "127.0.0.1", "port": free_port()}}
    (tmp_path / "lab.yaml").write_text(json.dumps({"devices": devices}))
    environment = {"ORCH_TOOLS_DIR": "tools", "ORCH_CACHE_DIR": "file/cache", "PATH": os.devnull}
    options = ("--hosts", "lab.yaml", "--llvm", "17.0.6", "--llvm", "nowhere", "--format", "json")
    rows = orch("doctor", *options, env=environment, status=1).rows
    assert {(row["check"], row["state"]) for row in rows if not row["device"]} >= {
        ("ssh client", "problem"), ("toolchain", "unknown"), ("toolchain", "problem"),
        ("cache", "problem"),
    }  # fmt: skip
    assert {path.name for path in tmp_path.iterdir()} == {"file", "lab.yaml"}


def test_a_command_in_a_fix_stays_whole_and_a_devices_text_stays_text():
    command = f"ssh-keygen -R board -f /{'long ' * 30}path"
    finding = Finding.from_message("host key", "problem", f"It | is \x1b[2J new. Run: {command}")
    table, markdown, csv = (
        render_checkups([Checkup("=pi", (finding,))], form) for form in ("table", "markdown", "csv")
    )
    assert command in [line.strip() for line in table.splitlines()]
    assert "\x1b" not in table + markdown + csv
    assert r"It \| is" in markdown
    assert csv.splitlines()[1].startswith("'=pi,host key,problem,")

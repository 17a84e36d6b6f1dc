"""One run in which each device's kernel or JSON is bad in its own way, and then its --resume."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.ssh.sshd import Sshd

TIMEOUT_S = 3
MOODS = {
    "crash": ("crashed", "segmentation fault (SIGSEGV)"),
    "hang": ("timeout", f"no answer after {TIMEOUT_S} s"),
    "flood": ("invalid_output", "flooded stdout"),
    "print": ("ok", ""),
}
EDITS = {
    "cut-off": (r's/\("batch_ns":.[0-9]\).*/\1/', "bad JSON (Invalid JSON: EOF"),
    "nan": (r's/\("batch_ns":.\)[0-9]*/\1NaN/', "bad JSON (timing.batch_ns.0"),
    "negative": (r's/"batch_ns":./&-/', "batch_ns.0: Input should be greater than 0"),
    "another-run": (r's/"token":"[0-9a-f]*/"token":"0123456789abcdef/', "belongs to another run"),
    "silent": ("d", "without printing its JSON"),
}


def tamper(rig, name, entry, script):
    launcher = ["/bin/sh", str(Path(__file__).with_name("tamper.sh")), str(entry)]
    (rig.add(name, launcher=launcher) / "edit").write_text(script + "\n")


@pytest.fixture(scope="module")
def night(new_rig):
    with new_rig() as rig:
        for mood in MOODS:
            rig.add(mood, mood)
        for name, (script, _) in EDITS.items():
            tamper(rig, name, 1, script)
        tamper(rig, "bad-baseline", 0, "d")
        outcome = rig.start("--timeout", TIMEOUT_S).finish(1)
        yield SimpleNamespace(rig=rig, run=rig.run(), rows=outcome.rows)


@pytest.mark.parametrize("mood", MOODS)
def test_a_bad_kernel_costs_only_its_own_cases(night, mood):
    status, cause = MOODS[mood]
    night.rig.expect(mood, ["ok", "ok", status, status], cause, night.run)


def test_what_a_kernel_prints_is_a_warning(night):
    warned = {(r["device"], r["kernel"]) for r in night.rows if "hello" in str(r["warnings"])}
    assert warned == {("print", "moody")}


@pytest.mark.parametrize("name", EDITS)
def test_bad_json_gives_no_time(night, name):
    night.rig.expect(name, ["ok", "invalid_output"] * 2, EDITS[name][1], night.run)
    failed = [row for row in night.rows if row["device"] == name and row["status"] != "ok"]
    assert [row["median_ns"] for row in failed] == [None, None]


def test_nothing_is_left_and_resume_pairs_every_case(night):
    rig = night.rig
    rig.expect_idle()
    # While a baseline still fails, the cases that wait for it stay as they are.
    before = rig.finished()
    rig.resume("-d", "bad-baseline").finish(1)
    assert rig.finished() == before
    for name in rig.devices:
        (rig.workdir(name) / (name if name in MOODS else "edit")).unlink()
    rig.expect_resume(redone=[("bad-baseline", k, "opt3_llc3") for k in ("steady", "moody")])


def test_a_crash_is_not_forgotten_because_the_device_is_now_away(rig):
    rig.add("board", "crash")
    rig.start().finish(1)
    (rig.folder / "empty").touch()
    rig.devices["board"]["known_hosts"] = str(rig.folder / "empty")
    rig.arguments()
    assert "is unknown" in rig.resume().finish(1).stderr
    rig.expect("board", ["ok", "ok", "crashed", "crashed"], "SIGSEGV")


def test_buffers_beyond_the_devices_memory_are_refused(rig, tmp_path):
    (tmp_path / "proc").mkdir()
    (tmp_path / "proc/meminfo").write_text("MemTotal: 8192 kB\n")  # synthetic
    for name in ("proc/cpuinfo", "proc/loadavg", "proc/self", "sys", "lib", "lib64"):
        (tmp_path / name).symlink_to(f"/{name}")
    small = rig.enter_context(Sshd(tmp_path / "server", environment={"ORCH_SYSROOT": tmp_path}))
    rig.add("small", server=small)
    rig.start("--param", "N=1000,1048576").finish(0)
    cause = "8 MiB, over 80% of the device's 8 MiB"
    rig.expect("small", ["ok", "ok", "skipped", "skipped"] * 2, cause)
    assert "GiB" in rig.start("--param", "N=1e12").finish(2).stderr

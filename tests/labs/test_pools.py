"""Pools of boards, each behind its own link to a real sshd."""

import signal
import subprocess

import pytest

from orchestrator.ceilings.roofs import predict
from orchestrator.schema.base import grouped
from tests.support import slowdown
from tests.support.board import this_cpu_board
from tests.support.command import ORCH
from tests.support.labs.user import BRIEF, User
from tests.support.ssh.faulty_link import FaultyLink
from tests.support.ssh.sshd import Sshd, free_port

SIZES = "--param=N=" + ",".join(str(8 * n) for n in range(1, 7))


@pytest.fixture
def user(tmp_path):
    with User(tmp_path) as user:
        user.server = user.enter_context(Sshd(tmp_path / "sshd"))
        user.member = lambda name, **keys: {"name": name, **user.server.device(name, **keys)}
        user.work = lambda name: user.server.folder / f"{name}-work"
        user.has(pi={"pool": [user.member(name) for name in "abc"]})
        yield user


def hold_all(user, names="abc"):
    """Starts a run in which each board has taken a size of `moody`, and waits in it."""
    for name in names:
        user.work(name).mkdir(exist_ok=True)
        (user.work(name) / "hold").touch()
    running = user.start("-k", "moody", SIZES, *BRIEF, "--timeout=200")
    running.wait_for(lambda: all((user.work(name) / "held").exists() for name in names), "all")
    return running


def release(user, names):
    for name in names:
        (user.work(name) / "hold").unlink()


def members_by_size(rows):
    assert all(row["status"] == "ok" and row["speedup"] and row["device"] == "pi" for row in rows)
    sizes = grouped(rows, lambda row: row["params"]["N"]).values()
    return [only for (only,) in ({row["member"] for row in size} for size in sizes)]


def on_a_board_of_its_own(user, name, mhz=2400, **files):
    board = this_cpu_board(user.folder / name)
    board.for_each_core("cpufreq/cpuinfo_max_freq", mhz * 1000)
    for file, text in files.items():
        board.for_each_core(f"cpufreq/{file}", text)
    own = {"workdir": str(user.work(name)), "lock": str(user.folder / f"{name}.lock")}
    return {"name": name, "command": ["env", f"ORCH_SYSROOT={board.root}", "sh"], **own}


def test_boards_share_the_cases_and_all_variants_of_one_stay_together(user):
    running = hold_all(user)
    release(user, "abc")
    rows = running.finish(0).rows
    assert len(members := members_by_size(rows)) == 6 and set(members) == set("abc")
    run = user.stored()
    for row, result in zip(rows, run.results, strict=True):
        own = next(record for record in run.members if record.member == row["member"])
        assert (
            row["roofline"]["predicted_ns"] == predict(result.workload, own.ceilings).predicted_ns
        )
    assert len({record.ceilings.model_dump_json() for record in run.members}) == 3
    assert "on a" in user.orch("report", "--html=page.html", hosts=False).stdout
    assert all(f"pi/{name}" in (user.folder / "page.html").read_text() for name in "abc")


def test_a_board_that_drops_out_hands_its_cases_on(user):
    with Sshd(user.folder / "doomed") as doomed, FaultyLink(doomed.port, 0) as link:
        lost = {"name": "c", **doomed.device(port=link.port, workdir=str(user.work("c")))}
        user.has(pi={"pool": [user.member("a"), user.member("b"), lost]})
        running = hold_all(user)
        release(user, "ab")
        running.wait_for(lambda: len(user.good()) == 10, "the others' cases")
    outcome = running.finish(0)
    assert set(members_by_size(outcome.rows)) == set("ab")
    assert "pi/c dropped out of its pool" in outcome.json["notices"][0]


def test_a_pool_fails_only_when_every_board_has(user):
    user.has(pi={"pool": [user.member(name, port=free_port()) for name in "ab"]})
    (row, _) = user.run(status=1).rows
    assert row["status"] == "unreachable" and row["message"].count("was refused") == 2
    user.has(pi={"pool": [user.member("a", port=free_port()), user.member("b")]})
    assert members_by_size(user.json("run", "--resume=latest", hosts=False).rows) == ["b"]


def test_ctrl_c_and_resume(user):
    running = hold_all(user)
    running.signal(signal.SIGINT)
    running.finish(130)
    for name in "abc":
        user.expect_no_process(user.work(name))
    release(user, "abc")
    assert len(members_by_size(user.json("run", "--resume=latest", hosts=False).rows)) == 6


def test_a_member_that_differs_is_named_and_left_out(user):
    odd, lazy = {"mhz": 3000}, {"scaling_governor": "ondemand"}
    boards = {"odd": odd, "a": {}, "b": {}, "lazy": lazy}
    user.has(pi={"pool": [on_a_board_of_its_own(user, n, **keys) for n, keys in boards.items()]})
    assert [row["fact"] for row in user.json("doctor").rows if row["check"] == "pool"] == [
        "odd differs from the rest: top clock 3000 MHz, not 2400 MHz.",
        "lazy differs from the rest: governor ondemand, not performance.",
    ]
    ran = user.run(SIZES)
    assert "odd" not in members_by_size(ran.rows) and "unlike the rest" in ran.json["notices"][0]


def test_what_one_board_has_no_room_for_goes_to_another(user):
    small, large = (on_a_board_of_its_own(user, name) for name in ("small", "large"))
    (user.folder / "small/root/proc/meminfo").write_text("MemTotal: 1 kB\n")
    user.has(pi={"pool": [small, large]})
    assert members_by_size(user.run().rows) == ["large"]


def test_nights_on_two_boards_are_compared_on_one(user):
    for name, steps in (("a", slowdown.FAST), ("b", 4 * slowdown.SLOW)):
        user.has(pi={"pool": [user.member(name)]})
        slowdown.write_kernel(user.folder, steps)
        user.json("run", "-k", "chain", "--variant=opt3_llc3", "--budget=0.01")
    (stored,) = user.json("compare", "previous", "latest", "--no-rerun", status=None).rows
    assert stored["verdict"] == "undecided" and "on a and b" in stored["reason"]
    user.has(pi={"pool": [user.member("down", port=free_port()), user.member("c")]})
    (rerun,) = user.json("compare", "previous", "latest", status=3).rows
    assert (rerun["verdict"], rerun["basis"], rerun["member"]) == ("regression", "rerun", "c")


def test_more_devices_than_open_files_are_all_visited(user):
    own = (on_a_board_of_its_own(user, f"d{number}") for number in range(60))
    user.has(**{keys["name"]: keys | {"emulated": True} for keys in own})
    limited = ["prlimit", "--nofile=170", *ORCH, "run", "--hosts=lab.yaml", "-k", "steady", *BRIEF]
    subprocess.run(limited, cwd=user.folder, check=True, capture_output=True)
    assert len(user.good()) == 120


def test_every_command_in_a_fresh_interpreter(user):
    """Most tests fork a command with every module loaded, which would hide a cycle of imports."""
    user.wants_fresh_interpreters = True
    assert user.try_every_command("pi")["member"] == "a"
    build = ("build", "-k", "steady", "--variant=opt3_llc3")
    for words in (["history"], ["accept"], ["prune"], ["schedule", "launchd"], ["init"], build):
        user.orch(*words, hosts=False)

"""`orch tune` from the command line to `tuned.yaml`, and `--tuned` back from it."""

import signal
import subprocess

import pytest
import yaml

from tests.support.command import ORCH
from tests.support.kernels import write_kernel
from tests.support.ssh.sshd import Sshd
from tests.support.tuning import bowl
from tests.toolchain.samples import wait_until

JSON = "--format=json"


def test_a_small_space_is_searched_whole_and_its_winner_is_used(tmp_path, orch):
    bowl(tmp_path, 'echo "$1$2" >>' + str(tmp_path / "launches"), "where: [X != 5 or Y == 0]")
    done = orch("tune", "-k", "bowl", JSON)
    (row,) = done.rows
    assert (row["best"], row["median_ns"], row["speedup"]) == ({"X": 4, "Y": 1}, 100e3, 2.7)
    assert (row["trials"], row["failed"], row["exhaustive"]) == (16, 0, True)
    assert "best so far 100 µs: X=4 Y=1" in done.stderr
    launches = (tmp_path / "launches").read_text().split()
    assert launches.count("02") == 3 and launches.count("41") > 60 and "51" not in launches
    page = (tmp_path / "results/tuning/index.html").read_text()
    assert "best so far" in page and page.index("<td>X</td>") < page.index("<td>Y</td>")

    tuned = orch("run", "-k", "bowl", "--tuned", "--budget=0.01", JSON)
    assert (tuned.rows[0]["params"], "changed" in tuned.stderr) == ({"X": 4, "Y": 1}, False)
    assert orch("run", "-k", "bowl", "--tuned", "--param=Y=2", "--dry-run", JSON).rows[0][
        "params"
    ] == {"X": 4, "Y": 2}
    with (tmp_path / "bowl/run.sh").open("a") as script:
        script.write("true\n")
    night = orch("nightly", "-k", "bowl", "--tuned", "--budget=0.01", JSON)
    assert "the kernel has changed since" in night.stderr
    assert 'id="tuning"' in (tmp_path / "results/index.html").read_text()


def test_a_candidate_that_fails_in_any_way_never_wins(tmp_path, orch):
    body = """
        #if HOW == 1
        #error no
        #endif
        if (HOW == 2) __builtin_trap();
        while (HOW == 3) __asm__ volatile("");
        for (long again = 0; again < (HOW == 0 ? 40 : HOW == 4 ? 1 : 8); again++)
          for (long i = 0; i < (HOW == 4 ? N / 2 : N); i++) ((volatile float *)c)[i] = 2 * a[i];
    """
    keys = {"params": {"N": 1000, "HOW": 0}, "space": {"HOW": {"low": 0, "high": 6}}}
    # With no reference, a candidate is still held to the answer of the defaults.
    write_kernel(tmp_path, "k", f"\n{body}\n", reference=None, **keys)
    done = orch("tune", "-k", "k", "--timeout=2", "--format=markdown")
    for status in ("build_failed", "crashed", "timeout", "wrong_answer"):
        assert f"{status}: 1 trial, such as HOW=" in done.stdout
    (winner,) = yaml.safe_load((tmp_path / "tuned.yaml").read_text())["winners"]
    assert winner["best"]["HOW"] in (5, 6) and winner["params"] == {"N": 1000}


def test_words_reach_flags_and_equal_code_is_measured_once(tmp_path, orch):
    keys = {
        "params": {"N": 1000, "FLAG": ""},
        "flags": {"cflags": ["${FLAG}"]},
        "macros": ["N"],
        "space": {"FLAG": ["", "-Wall", "-DUNUSED=$(x)", "-fno-such-flag"]},
    }
    write_kernel(tmp_path, "k", **keys)
    (row,) = orch("tune", "-k", "k", JSON).rows
    assert (row["identical"], row["failed"], row["beats_defaults"]) == (2, 1, False)
    assert (row["best"], row["speedup"]) == ({"FLAG": ""}, 1)
    assert row["message"] == "Nothing beat the defaults." and row["efficiency"] > 0

    winners = tmp_path / "tuned.yaml"
    winners.write_text(winners.read_text().replace('FLAG: ""', "FLAG: -Wall"))
    words = ("build", "-k", "k", "--tuned", "--variant=opt3_llc3", JSON)
    built = orch(*words, "--llvm=21")
    assert "-Wall" in built.rows[0]["flags"]["clang"] and "toolchain has changed" in built.stderr
    assert "no tuned values for raspberry-pi-5" in orch(*words, "--profile=raspberry-pi-5").stderr


def test_each_device_gets_its_own_winner_over_one_connection(tmp_path, orch):
    bowl(tmp_path, 'case $PWD in *far-work*) set -- $(($1 + 2)) "$2" ;; esac')
    with Sshd(tmp_path / "server") as server:
        devices = {"far": server.device("far"), "here": {"transport": "local"}}
        devices["pi"] = {"transport": "qemu"}
        (tmp_path / "lab.yaml").write_text(yaml.safe_dump({"devices": devices}))
        rows = orch("tune", "-k", "bowl", "--hosts=lab.yaml", JSON).rows
        assert server.log.read_text().count("Accepted publickey") == 1
        assert [row["best"] for row in rows] == [{"X": 2, "Y": 1}, {"X": 4, "Y": 1}, None]
        assert rows[2]["status"] == "skipped"
        words = ("--hosts=lab.yaml", "-d", "far", "-d", "here", "--tuned", "--budget=0.01")
        rows = orch("run", "-k", "bowl", *words, JSON).rows
    assert [(row["device"], row["median_ns"]) for row in rows] == [("far", 1e5), ("here", 1e5)]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_search_resumes(tmp_path, orch, how):
    log, gate = tmp_path / "launches", tmp_path / "gate"
    wait = f'[ "$(sort -u {log} | wc -l)" -lt 10 ] || [ -e {gate} ] || exec sleep 1'
    bowl(tmp_path, f'echo "$1$2" >>{log}; {wait}')
    with subprocess.Popen([*ORCH, "tune", "-k", "bowl"], cwd=tmp_path) as search:
        wait_until(lambda: log.exists() and len(set(log.read_text().split())) >= 10)
        search.send_signal(how)
    assert search.returncode == (130 if how == signal.SIGINT else -how)
    (journal,) = (tmp_path / "results/tuning").glob("*.jsonl")
    journal.write_bytes(journal.read_bytes() + b'{"kind":"he')
    gate.touch()
    done = orch("tune", "-k", "bowl", JSON)
    assert "resuming bowl after" in done.stderr
    assert (done.rows[0]["best"], done.rows[0]["trials"]) == ({"X": 4, "Y": 1}, 18)
    assert [*journal.parent.glob("*.jsonl")] == [journal]


def test_a_short_search_keeps_the_last_winner_and_shapes_are_apart(tmp_path, orch):
    bowl(tmp_path, space="{X: {low: 0, high: 500}}")
    (tmp_path / "tuned.yaml").write_text(
        "winners: [{device: this-machine, kernel: bowl, variant: prebuilt, params: {Y: 1}, "
        "best: {X: 4}}]"
    )
    rows = orch("tune", "-k", "bowl", "--param=Y=1,2", "--trials=2", JSON).rows
    assert [(row["params"], row["best"], row["trials"]) for row in rows] == [
        ({"Y": 1}, {"X": 4}, 2), ({"Y": 2}, {"X": 4}, 2),
    ]  # fmt: skip
    assert len(yaml.safe_load((tmp_path / "tuned.yaml").read_text())["winners"]) == 2


@pytest.mark.parametrize(
    ("body", "status", "best", "words"),
    [
        ("[ $1 != 0 ] || exit 1", 0, {"X": 4}, "The defaults fail"),
        ("exit 1", 1, None, "No candidate worked"),
    ],
)
def test_defaults_that_fail_leave_no_speed_up(tmp_path, orch, body, status, best, words):
    bowl(tmp_path, body, space="{X: [3, 4]}")
    (row,) = orch("tune", "-k", "bowl", JSON, status=status).rows
    assert (row["best"], row["speedup"], words in row["message"]) == (best, None, True)

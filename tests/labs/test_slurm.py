"""`transport: slurm`, on a real slurmctld and slurmd."""

import signal
import time

import pytest

from tests.support.command import need
from tests.support.labs.slurm import PROGRAMS, Cluster
from tests.support.labs.user import BRIEF


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    for program in PROGRAMS:
        need(program)
    with Cluster(tmp_path_factory.mktemp("slurm")) as started:
        yield started


@pytest.fixture
def user(cluster, new_user):
    user = new_user(cluster)
    user.work = user.folder / "work"

    def asks_for(*slurm_args, **keys):
        user.has(
            arm={
                "transport": "slurm",
                "slurm_args": [*slurm_args],
                "workdir": str(user.work),
                **keys,
            }
        )

    user.asks_for = asks_for
    asks_for("--nodelist=n1")
    yield user
    cluster.ask("scancel", "--user=root")
    cluster.wait_until_idle()


def expect_nothing_left(user, cluster, but=()):
    cluster.wait_until(lambda: [job for job, *_ in cluster.jobs()] == [*but], "no job is left")
    user.expect_no_process(user.work)


def test_a_visit_is_one_exclusive_job_whose_node_is_recorded(user, cluster):
    before = len(cluster.jobs("--states=all"))
    running = user.start_held(user.work)
    ((job, name, _),) = cluster.jobs()
    assert name == "orch-arm" and "OverSubscribe=NO" in cluster.ask("scontrol", "show", "job", job)
    other = cluster.occupy("--nodelist=n1", state="PENDING")
    cluster.wait_until(lambda: "Resources" in cluster.ask("squeue", "-j", other), "it is kept out")
    user.release()
    assert {(row["status"], row["member"]) for row in running.finish(0).rows} == {("ok", "n1")}
    assert user.stored().devices["arm"].facts.hostname == "n1"
    assert len(cluster.jobs("--states=all")) == before + 2
    expect_nothing_left(user, cluster, but=[other])
    assert (job, name, "COMPLETED") in cluster.jobs("--states=all")


def test_time_in_the_queue_is_shown_and_counts_against_nothing(user, cluster):
    other = cluster.occupy("--nodelist=n1")
    assert "(Resources)" in user.doctor("--timeout=6")["arm", "Slurm"]["fact"]
    running = user.start("-k", "steady", *BRIEF, "--timeout=8")
    running.wait_for(lambda: "in Slurm's queue as job" in running.stderr, "the queue")
    time.sleep(10)
    cluster.ask("scancel", other)
    assert "(Resources)" in running.finish(0).stderr
    expect_nothing_left(user, cluster)


def test_a_wait_can_be_bounded_and_holds_up_no_other_device(user, cluster):
    other = cluster.occupy("--nodelist=n1")
    queued = {"transport": "slurm", "slurm_args": ["-w", "n1"]}
    user.has(arm=queued | {"max_wait_s": 1}, quiet={"slurm_args": "-Q -w n1", "max_wait_s": 1})
    assert {row["status"] for row in user.run(status=1).rows} == {"busy"}
    user.has(arm=queued, here={"transport": "local"})
    running = user.start("-k", "steady", *BRIEF)
    running.wait_for(lambda: "here: done" in running.stderr, "the other device's end")
    running.signal(signal.SIGINT)
    running.finish(130)
    assert [job for job, *_ in cluster.jobs()] == [other]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "SIGKILL"])
def test_no_job_outlives_orch(user, cluster, number):
    status = 130 if number == signal.SIGINT else -number
    running = user.start_held(user.work)
    running.signal(number)
    running.finish(status)
    expect_nothing_left(user, cluster)

    other = cluster.occupy("--nodelist=n1")
    running = user.start("-k", "steady", *BRIEF)
    running.wait_for(lambda: "queue" in running.stderr, "the queue")
    running.signal(number)
    running.finish(status)
    expect_nothing_left(user, cluster, but=[other])


@pytest.mark.parametrize("ending", ["was pre-empted", "reached its time limit"])
def test_a_job_that_is_ended_loses_no_finished_case(user, cluster, ending):
    user.asks_for("--partition=arm")
    running = user.start_held(user.work)
    before, ((job, *_),) = user.good(), cluster.jobs()
    first = before[0].member
    if ending == "was pre-empted":
        cluster.occupy("--partition=urgent", f"--nodelist={first}", "--exclusive")
    else:
        cluster.ask("scontrol", "update", f"jobid={job}", "EndTime=now+1")
    rows = running.finish(1).rows
    assert [row["status"] for row in rows] == ["ok", "ok", "interrupted", "interrupted"]
    assert ending in rows[-1]["message"] and "--resume" in rows[-1]["message"]
    user.release()
    rows = user.json("run", "--resume=latest", hosts=False).rows
    assert user.good()[:2] == before and all(row["speedup"] for row in rows)
    if ending == "was pre-empted":
        assert [row["member"] == first for row in rows] == [True, True, False, False]
        assert len(user.stored().members) == 2


def test_unlike_nodes_share_no_ceilings_history_or_run(user, cluster):
    ceilings = set()
    for node in ("n1", "n2", "odd"):
        user.asks_for("--partition=arm,mixed", f"--nodelist={node}")
        assert {row["member"] for row in user.run().rows} == {node}
        ceilings.add(user.stored().devices["arm"].ceilings.model_dump_json())
    assert len(ceilings) == 3
    history = user.json("history", "--variant=opt3_llc3", hosts=False)
    assert [row["device"] for row in history.rows] == ["arm (1)", "arm (2)"]
    assert "(1) has top clock 2400 MHz; (2) has top clock 3000 MHz" in history.stderr

    running = user.start_held(user.work)
    running.signal(signal.SIGINT)
    running.finish(130)
    user.release()
    user.asks_for("--partition=mixed")
    cluster.wait_until_idle()
    resumed = user.json("run", "--resume=latest", hosts=False)
    assert "arm/n1: unlike odd" in resumed.stderr
    assert {(row["status"], row["member"]) for row in resumed.rows} == {("ok", "odd")}


def test_slurms_refusal_and_a_failed_kernel_leave_no_job(user, cluster):
    user.asks_for("--partition=none")
    assert "invalid partition" in user.run(status=1).rows[0]["message"].lower()
    user.asks_for()
    user.work.mkdir()
    (user.work / "crash").touch()
    assert user.json("run", "-k", "moody", *BRIEF, status=1).rows[0]["status"] == "crashed"
    expect_nothing_left(user, cluster)


def test_a_node_that_slurm_shares_out_is_refused(user, cluster):
    other = cluster.occupy("--partition=crowded", "--mem=100")
    user.asks_for("--partition=crowded", "--mem=100")
    assert f"while job {other} runs there" in user.run(status=1).rows[0]["message"]
    expect_nothing_left(user, cluster, but=[other])


def test_orch_can_itself_be_a_job(user, cluster):
    user.environment = cluster.environment | {"SLURM_JOB_ID": "99"}
    user.environment |= dict.fromkeys(("SLURM_CPUS_PER_TASK", "SRUN_CPUS_PER_TASK"), "64")
    assert {row["status"] for row in user.run().rows} == {"ok"}


def test_every_command(user, cluster):
    assert user.try_every_command("arm")["member"] == "n1"
    expect_nothing_left(user, cluster)

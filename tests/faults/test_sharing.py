"""Two orch processes with one device, one cache and one results folder."""

import secrets

from orchestrator.results.store.runs import list_runs


def test_two_runs_build_together_and_measure_in_turn(rig):
    rig.add("board", "hold")
    del rig.kernels[0]
    not_yet_built = f"N={2000 + secrets.randbelow(2000)}"
    both = [rig.start("--param", not_yet_built, "--timeout", 600) for _ in range(2)]
    both[0].wait_for(lambda: any("waiting for the lock" in r.stderr for r in both), "the queue")
    assert "another orch is writing this run" in rig.resume().finish(2).stderr
    rig.release("board")
    outcomes = [running.finish(0) for running in both]
    assert {o.json["run_id"] for o in outcomes} == {path.name for path in list_runs(rig.results)}
    assert [sum(bool(row["speedup_low"]) for row in o.rows) for o in outcomes] == [2, 2]
    rig.expect_idle()


def test_a_run_that_found_the_device_busy_is_resumed(rig, new_rig):
    other = rig.enter_context(new_rig())
    rig.add("board")
    other.add("board", "hold", lock=rig.devices["board"]["lock"])
    holder = other.start("--timeout", 600)
    holder.wait_for(lambda: other.is_held("board"), "the hold")
    rig.start("--timeout", 3).finish(1)
    rig.expect("board", ["busy"] * 4, "still held after 3 s")
    rig.expect("board", ["busy"] * 4, f"run {other.run().info.run_id}")
    rig.expect_idle()
    other.release("board")
    holder.finish(0)
    rig.expect_resume()

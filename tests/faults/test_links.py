"""One run in which each device's link fails in its own way, and then its --resume."""

import signal
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from tests.faults.rig import eventually

TIMEOUT_S = 4
IN_LOGIN, IN_PROBE, IN_UPLOAD = 100, 4_500, 30_000
NONE, HALF, ALL = ["unreachable"] * 4, ["ok", "ok", "unreachable", "unreachable"], ["ok"] * 4
EXPECTED = {
    "healthy": (ALL, "", 1),
    "refused": (NONE, "was refused", 0),
    "cut-in-login": (NONE, "cut before the login was complete", None),
    "frozen-in-login": (NONE, "timed out", 1),
    "cut-once-in-login": (ALL, "", 2),
    "cut-once-in-probe": (ALL, "", 2),
    "cut-in-upload": (NONE, "cut while uploading", 3),
    "cut-twice-in-upload": (ALL, "", 3),
    "frozen-in-upload": (NONE, "froze: nothing arrived for 4 s while uploading", 3),
    "refused-in-measurement": (HALF, "cut while waiting for results", 1),
    "cut-once-in-measurement": (ALL, "", 2),
    "frozen-in-measurement": (HALF, "froze: nothing arrived for 5 s while waiting", 3),
}


@pytest.fixture(scope="module")
def night(new_rig):
    with new_rig() as rig:
        links = {n: rig.add_linked(n, *["hold"] * n.endswith("measurement")) for n in EXPECTED}
        links["refused"].refuse()
        links["cut-in-login"].fail("cut", IN_LOGIN)
        links["frozen-in-login"].fail("freeze", IN_LOGIN)
        links["cut-once-in-login"].fail("cut", IN_LOGIN, times=1)
        links["cut-once-in-probe"].fail("cut", IN_PROBE, times=1)
        links["cut-in-upload"].fail("cut", IN_UPLOAD)
        links["cut-twice-in-upload"].fail("cut", IN_UPLOAD, times=2)
        links["frozen-in-upload"].fail("freeze", IN_UPLOAD)

        def strike(name):
            eventually(lambda: rig.is_held(name), name)
            if name.startswith("refused"):
                links[name].refuse()
            links[name].freeze() if name.startswith("frozen") else links[name].cut()
            if "once" in name:
                rig.release(name)

        running = rig.start("--timeout", TIMEOUT_S)
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(strike, [name for name in links if name.endswith("measurement")]))
        outcome = running.finish(1)
        connections = {name: link.connections for name, link in links.items()}
        yield SimpleNamespace(rig=rig, run=rig.run(), outcome=outcome, connections=connections)


@pytest.mark.parametrize("name", EXPECTED)
def test_finished_cases_are_kept_and_the_rest_name_the_cause(night, name):
    statuses, cause, connections = EXPECTED[name]
    night.rig.expect(name, statuses, cause, night.run)
    if connections is None:
        assert 2 <= night.connections[name] <= 4
    else:
        assert night.connections[name] == connections


def test_a_link_lost_after_the_login_is_reported_though_it_came_back(night):
    for name, activity in [("probe", "running a script"), ("measurement", "waiting for results")]:
        assert f"cut-once-in-{name}: The link was cut while {activity}" in night.outcome.stderr


def test_devices_stop_while_still_cut_off_and_resume_does_the_rest(night):
    night.rig.expect_idle()
    for name, link in night.rig.links.items():
        link.mend()
        night.rig.release(name)
    night.rig.expect_resume()


def test_a_failure_is_stored_at_once_and_a_refused_login_is_not_retried(rig, tmp_path):
    rig.add("slow", "hold")
    link = rig.add_linked("stranger")
    (tmp_path / "known_hosts").touch()
    rig.devices["stranger"]["known_hosts"] = str(tmp_path / "known_hosts")
    running = rig.start()
    running.wait_for(lambda: rig.is_held("slow"), "the hold")
    running.signal(signal.SIGKILL)
    running.finish(-signal.SIGKILL)
    rig.expect("stranger", NONE, "is unknown")
    assert link.connections == 1
    rig.expect_idle()
    rig.release("slow")
    (tmp_path / "known_hosts").write_text(rig.server.known_hosts.read_text())
    rig.expect_resume()

"""labgrid's places, through its own coordinator and exporter."""

import signal

import pytest

from tests.support.labs.labgrid import Farm
from tests.support.labs.user import BRIEF


@pytest.fixture(scope="module")
def farm(tmp_path_factory):
    with Farm(tmp_path_factory.mktemp("labgrid")) as started:
        yield started


@pytest.fixture
def user(farm, new_user):
    user = new_user(farm)
    user.work = user.folder / "work"
    user.has(pi=farm.device(place="pi-1") | {"workdir": str(user.work)})
    yield user
    assert (farm.holders(), farm.reservations()) == ({}, [])
    assert not [*farm.folder.glob("state/orch/labgrid/*")]


def test_a_place_is_held_for_the_visit_and_no_longer(user, farm):
    running = user.start_held(user.work)
    assert [*farm.holders()] == ["pi-1"] and farm.reservations() == ["acquired"]
    user.release()
    assert {(row["status"], row["member"]) for row in running.finish(0).rows} == {("ok", "pi-1")}


def test_by_tags_or_alias_or_through_an_isolated_exporter(user, farm):
    farm.client("-p", "pi-1", "acquire")
    user.has(tagged=farm.device(tags={"board": "pi5"}), behind=farm.device(place="behind"))
    assert {row["member"] for row in user.run().rows} == {"pi-2", "behind"}
    farm.client("-p", "pi-1", "release")
    logins = farm.server.log.read_text().count("Accepted publickey")
    user.has(alias=farm.device(place="second"), behind=farm.device(place="behind"))
    assert user.doctor()["alias", "labgrid"]["fact"] == "It gave pi-2."
    assert farm.server.log.read_text().count("Accepted publickey") == logins + 3


def test_it_waits_for_a_place_and_says_who_has_it(user, farm):
    farm.client("-p", "pi-1", "acquire")
    assert user.doctor("--timeout=2")["pi", "labgrid"]["state"] == "warning"
    for ending in (130, 0):
        running = user.start("-k", "steady", *BRIEF)
        running.wait_for(lambda r=running: "/other)" in r.stderr, "the wait")
        assert farm.holders() == {"pi-1": "other"} and farm.reservations() == ["waiting"]
        running.signal(signal.SIGINT) if ending else farm.client("-p", "pi-1", "release")
        running.finish(ending)


def test_ctrl_c_gives_the_place_back(user):
    running = user.start_held(user.work)
    running.signal(signal.SIGINT)
    running.finish(130)
    user.expect_no_process(user.work)


def test_nothing_is_kept_from_a_place_that_was_taken_away(user, farm):
    running = user.start_held(user.work)
    farm.client("-p", "pi-1", "release", "--kick")
    user.release()
    rows = running.finish(1).rows
    assert [row["status"] for row in rows] == ["ok", "ok", "interrupted", "interrupted"]
    assert "taken away" in rows[-1]["message"]


def test_a_dead_runs_place_is_freed_and_a_live_ones_is_not(user, farm):
    first = user.start_held(user.work)
    holders = farm.holders()
    user.has(pi=farm.device(place="pi-1") | {"max_wait_s": 2})
    assert {row["status"] for row in user.run(status=1).rows} == {"busy"}
    first.signal(signal.SIGKILL)
    first.finish(-signal.SIGKILL)
    assert farm.holders() == holders
    user.has(pi=farm.device(place="pi-1"))
    assert {row["status"] for row in user.run().rows} == {"ok"}


def test_each_failure_has_its_own_message_and_holds_nothing(user, farm):
    user.has(
        typo=farm.device(place="pi-l"),
        untagged=farm.device(tags={"board": "pi9"}),
        bare=farm.device(place="bare"),
        stranger=farm.device(place="pi-1") | {"known_hosts": "none"},
    )
    said = {row["device"]: row["message"] for row in user.run(status=1).rows}
    assert "no place 'pi-l'. Did you mean" in said["typo"]
    assert "No place has the tags board=pi9" in said["untagged"]
    assert "has no NetworkService" in said["bare"]
    assert "host key" in said["stranger"]
    user.environment = farm.environment | {"LG_COORDINATOR": "127.0.0.1:1"}
    assert "No labgrid coordinator answers" in user.doctor(status=1)["bare", "labgrid"]["fact"]


def test_a_pool_of_places_does_not_wait_for_one_that_is_taken(user, farm):
    farm.client("-p", "pi-1", "acquire")
    user.has(pi={"pool": [farm.device(place=place) for place in ("pi-1", "pi-2")]})
    ran = user.run("--timeout=10")
    assert {row["member"] for row in ran.rows} == {"pi-2"} and "pi/pi-1: not needed" in ran.stderr
    farm.client("-p", "pi-1", "release")


def test_every_command(user):
    assert user.try_every_command("pi")["member"] == "pi-1"

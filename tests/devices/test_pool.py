"""How a pool hands out its series."""

import threading

import pytest

from orchestrator.devices.jobs import Outcome
from orchestrator.devices.pool import Pool
from orchestrator.schema.errors import DeviceError

SERIES = dict.fromkeys(f"series {number}" for number in range(12))
NEVER, DOWN = threading.Event(), Outcome("unreachable", "down.")


def ready(members, series=SERIES):
    pool = Pool(members, 60)
    for member in members:
        pool.join(member, lambda: None)
        pool.offer(member, series)
    return pool


def shares(pool, turns):
    taken = {}
    for member in turns:
        if name := pool.take(member, SERIES):
            taken[name] = member
    return taken


def test_a_series_stays_on_its_board_whoever_asks_first():
    one, other = shares(ready("ab"), "ab" * 3), shares(ready("ab"), "bbbaaa")
    assert len(one) == 6 and one == other


def test_a_quick_board_takes_the_others_share():
    assert shares(ready("abc"), "a" * 20).keys() == SERIES.keys()


def test_a_dropped_series_is_handed_on_but_not_for_ever():
    pool = ready("abcd", only := {"deadly": None})
    for member in "abc":
        assert pool.stand_by(only, NEVER) and pool.take(member, only) == "deadly"
        assert pool.leave(member, DOWN) is None
    assert not pool.stand_by(only, NEVER)
    assert pool.leave("d", None).message.splitlines()[1:] == ["a: down.", "b: down.", "c: down."]


def test_a_member_that_is_not_ready_when_the_work_ends_is_dismissed():
    pool, dismissed = Pool("ab", 60), threading.Event()
    pool.join("a", pytest.fail)
    pool.join("b", dismissed.set)
    pool.offer("a", SERIES)
    shares(pool, "a" * 13)
    assert not pool.stand_by(SERIES, NEVER) and dismissed.is_set()
    assert (pool.leave("b", None), pool.leave("a", None)) == (None, None)


def test_the_odd_one_is_refused_even_if_it_comes_first():
    pool, refused = Pool("abc", 60), {}

    def arrive(member, cores):
        try:
            pool.admit(member, {"cores": cores}, NEVER)
        except DeviceError as error:
            refused[member] = str(error)

    threads = [threading.Thread(target=arrive, args=each) for each in ("a8", "b4", "c4")]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [*refused] == ["a"] and "cores 8, not 4" in refused["a"]

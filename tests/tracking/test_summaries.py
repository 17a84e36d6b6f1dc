"""The cache of summaries follows the runs, which are synthetic."""

import os
import shutil

import pytest

from orchestrator.results.store.folder import RunFolder
from orchestrator.schema.events import ignore
from orchestrator.tracking.history import summaries
from tests.support import synthetic


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ORCH_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def results(tmp_path):
    return tmp_path / "results"


def night(results, ns, day=0):
    return synthetic.save(results, synthetic.run([synthetic.result(ns, noise=0)], day=day))


def times(results, listen=ignore):
    return [run.cases[0].value for run in summaries.iter_summaries(results, listen)]


def test_an_unchanged_run_is_read_once(results, monkeypatch):
    night(results, 200)
    assert times(results) == [200]
    monkeypatch.delattr(summaries, "read_runs")
    assert times(results) == [200]


def test_a_resumed_run_is_read_again(results):
    folder = night(results, 200)
    RunFolder(folder).case_path(synthetic.case()).unlink()
    assert times(results) == [None]
    RunFolder(folder).save_result(synthetic.result(300, noise=0))
    assert times(results) == [300]


def test_a_file_overwritten_with_its_size_and_date_kept_is_noticed(results):
    path = RunFolder(night(results, 200)).case_path(synthetic.case())
    assert times(results) == [200]
    before = path.stat()
    while path.stat().st_ctime_ns == before.st_ctime_ns:
        path.write_bytes(path.read_bytes().replace(b"200000", b"300000"))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert times(results) == [300]


def test_copied_in_and_deleted_runs_are_noticed(results, tmp_path, cache):
    gone = night(results, 200, day=1)
    night(results, 300, day=2)
    assert times(results) == [200, 300]
    night(tmp_path / "other", 100)
    shutil.copytree(tmp_path / "other", results, dirs_exist_ok=True)
    shutil.rmtree(gone)
    assert times(results) == [100, 300]
    assert len(list(cache.rglob("*.json"))) == 2


def test_asking_for_the_newest_keeps_the_others_cached(results, cache):
    for day in range(3):
        night(results, 200 + day, day)
    times(results)
    assert [run.cases[0].value for run in summaries.iter_summaries(results, ignore, 1)] == [202]
    assert len(list(cache.rglob("*.json"))) == 3


def test_a_torn_or_unusable_cache_costs_only_time(results, cache):
    night(results, 200)
    times(results)
    next(cache.rglob("*.json")).write_text('{"run_id')
    assert times(results) == [200]
    shutil.rmtree(cache)
    cache.write_text("a file where the folder should be")
    assert times(results) == [200]


def test_damage_is_reported_every_time(results):
    RunFolder(night(results, 200)).case_path(synthetic.case()).write_text("{")
    for _ in range(2):
        notices = []
        assert times(results, notices.append) == [None]
        assert "damaged" in notices[0].text

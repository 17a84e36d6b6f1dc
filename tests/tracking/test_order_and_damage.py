"""Clocks that step, folders that are copied or renamed, and files that are damaged."""

import os
import shutil
from datetime import datetime, timedelta

import pytest

from orchestrator.results.rows import rows_of
from orchestrator.results.selection import Selection
from orchestrator.results.store.objects import list_objects
from orchestrator.results.store.runs import find_run, list_runs, read_run
from orchestrator.runner import recorder
from orchestrator.runner import run as running
from orchestrator.schema.errors import StoreError
from orchestrator.schema.events import ignore
from orchestrator.tracking.compare.rerun import Rules
from orchestrator.tracking.compare.runs import compare_runs
from orchestrator.tracking.history.histories import read_histories
from orchestrator.tracking.nightly import marks
from orchestrator.tracking.nightly.accept import accept_run
from orchestrator.tracking.nightly.night import run_nightly
from orchestrator.tracking.nightly.prune import prune_objects
from tests.support import synthetic
from tests.support.slowdown import FAST, SLOW, measure, request_for, write_kernel


def set_clock(monkeypatch, days):
    class Shifted(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) + timedelta(days=days)

    for module in (running, recorder, marks):
        monkeypatch.setattr(module, "datetime", Shifted)


def compare(results, rerun=False):
    return compare_runs("previous", "latest", results, None, Rules(), ignore, rerun)


def night(results, steps, listen=ignore):
    return run_nightly(request_for(write_kernel(results.parent, steps), results), Rules(), listen)


@pytest.fixture(scope="module")
def three_runs(tmp_path_factory):
    """A baseline, a run that nothing needs, and the latest."""
    results = tmp_path_factory.mktemp("runs") / "results"
    night(results, FAST)
    for steps in (FAST + 1, SLOW):
        measure(write_kernel(results.parent, steps), results)
    for path in list_objects(results).values():
        os.utime(path, (0, 0))
    return results


@pytest.fixture
def results(three_runs, tmp_path):
    return shutil.copytree(three_runs, tmp_path / "results")


def test_runs_and_accepts_keep_their_order_when_the_clock_goes_back(tmp_path, monkeypatch):
    results, events = tmp_path / "results", []
    set_clock(monkeypatch, 1)
    old = night(results, FAST).run
    accept_run(None, results, {}, True, None, ignore)
    set_clock(monkeypatch, 0)
    new = night(results, SLOW, events.append).run
    assert new.info.started_at < old.info.started_at
    assert any("clock is behind" in getattr(event, "text", "") for event in events)
    assert [change.verdict for change in compare(results, True).changes] == ["regression"]
    assert [row.run_id for row in rows_of([new, old])] == [new.info.run_id]
    (history,) = read_histories(results, Selection(), ignore)
    assert [point.run_id for point in history.points] == [old.info.run_id, new.info.run_id]

    set_clock(monkeypatch, -1)
    accept_run(None, results, {}, False, None, ignore)
    assert night(results, SLOW).exit_status == 0


@pytest.mark.parametrize("name", ["0-early", "zz-late", "{}.bak"])
@pytest.mark.parametrize("move", [shutil.copytree, shutil.move])
def test_a_copied_or_renamed_run_keeps_its_place_and_its_id(tmp_path, move, name):
    paths = [synthetic.save(tmp_path, synthetic.run(day=day)) for day in range(3)]
    for number, path in enumerate(paths):
        move(path, tmp_path / f"{name.format(path.name)}{9 - number}")
    assert [read_run(run).info.run_id for run in list_runs(tmp_path)] == [p.name for p in paths]
    assert read_run(find_run(tmp_path, paths[0].name)).info.run_id == paths[0].name
    change = compare(tmp_path).changes[0]
    assert (change.old_run_id, change.new_run_id) == (paths[1].name, paths[2].name)


def test_a_renamed_baseline_still_judges(results):
    list_runs(results)[0].rename(results / "golden")
    assert night(results, SLOW).exit_status == 3


def cut(path):
    path.write_bytes(path.read_bytes()[:100])


@pytest.mark.parametrize("harm", [cut, os.unlink])
@pytest.mark.parametrize("files", ["cases/*.json", "devices/*.json"])
@pytest.mark.parametrize("side", ["previous", "latest"])
def test_damage_is_no_verdict_and_no_success(results, side, files, harm):
    run = find_run(results, side)
    harm(next(run.glob(files)))
    found = compare(results)
    (change,) = found.changes
    assert (change.verdict, change.presence, found.exit_status) == (None, "unknown", 1)
    assert change.reason.startswith(f"No verdict. In run {run.name}")
    (history,) = read_histories(results, Selection(), ignore)
    assert (len(history.points), history.failures, history.latest_status) == (2, 0, "ok")


def add_key(path):
    path.write_text(path.read_text().replace("{", '{"more_objects": [],', 1))


def another_layout(results):
    latest = read_run(find_run(results, "latest"))
    path = list_objects(results)[latest.results[0].artifacts.layout]
    path.write_text(path.read_text().replace('"offset":0', '"offset":4'))


DOUBTS = {
    "a renamed baseline": lambda results, runs: runs[0].rename(results / "golden"),
    "a deleted baseline": lambda results, runs: shutil.rmtree(runs[0]),
    "a baseline's lost case": lambda results, runs: next(runs[0].glob("cases/*")).unlink(),
    "a kept run's cut case": lambda results, runs: cut(next(runs[2].glob("cases/*"))),
    "a kept run's unknown key": lambda results, runs: add_key(next(runs[2].glob("cases/*"))),
    "a run with no date": lambda results, runs: cut(runs[2].rename(results / "x") / "run.json"),
    "a changed layout": lambda results, runs: another_layout(results),
    "a cut mark": lambda results, runs: cut(next(results.glob("baselines/*"))),
}


@pytest.mark.parametrize("doubt", DOUBTS)
def test_nothing_is_pruned_in_doubt(results, doubt):
    before = list_objects(results)
    assert prune_objects(results, 1, dry_run=True).removed
    DOUBTS[doubt](results, list_runs(results))
    with pytest.raises(StoreError, match="Nothing was pruned"):
        prune_objects(results, 1, dry_run=False)
    assert list_objects(results) == before


def test_a_copy_does_not_push_a_run_out_of_those_kept(results):
    shutil.copytree(find_run(results, "latest"), results / "copy")
    assert prune_objects(results, 2, dry_run=False).removed == {}

"""Which points are tried, which are refused, and when a win is claimed. Times are synthetic."""

import random
from datetime import UTC, datetime
from pathlib import Path

import pytest

from orchestrator.kinds.kind import Reading
from orchestrator.kinds.points import find_named, load_points
from orchestrator.schema.build import Code
from orchestrator.schema.errors import InputError
from orchestrator.schema.events import Notice, ignore
from orchestrator.schema.request import Request
from orchestrator.schema.results import Launch
from orchestrator.tune.candidates import plan_searches
from orchestrator.tune.journal import Journal
from orchestrator.tune.models import End, Start, TimedSeries, Trial, TrialResult
from orchestrator.tune.proposals import Proposer, importances
from orchestrator.tune.result import result_of
from orchestrator.tune.run import tune
from orchestrator.tune.search import SearchOptions
from orchestrator.workspace.winners import Winner, read_entries, write_winners
from tests.support import synthetic
from tests.support.kernels import write_kernel
from tests.support.tuning import bowl

AXES = {"A": (*range(40),), "B": (*range(40),), "C": (*range(20),), "WORD": ("x", "y", "z")}


def cost(values):
    return 100 + abs(values["A"] - 30) * 9 + abs(values["B"] - 7) + 20 * (values["WORD"] != "y")


def test_a_large_space_is_searched_with_no_repeat_and_better_than_by_chance():
    proposer, known = Proposer(AXES, lambda values: values["A"] != 29, seed=1), []
    while len(known) < 120:
        known += [(values, cost(values)) for values in proposer.propose(4, known)]
    assert len({tuple(values.values()) for values, _ in known}) == 120
    assert all(values["A"] != 29 for values, _ in known)
    assert min(ns for _, ns in known) <= 102
    assert next(iter(importances(known, AXES))) == "A"


def searched(tmp_path, fresh_ns, spread=0, earlier_winner=None):
    """Returns the row of a search in which trial 1 was lucky until the fresh run."""
    start = Start(
        search_id="1", started_at=datetime.now(UTC), case=synthetic.result().case,
        defaults={"A": 0}, axes={"A": (0, 1)}, cpu="any", identity="0",
    )  # fmt: skip
    journal, noise = Journal.create(tmp_path, start), random.Random(0)
    for at in range(len(fresh_ns)):
        journal.add(Trial(at_s=0, values={"A": at}, code=Code(str(at) * 64)))

    def series(stage, times, spread=0, **roles):
        results = (
            TrialResult(trial=at, status="ok", launches=tuple(
                Launch(round=n, calls=1, batch_ns=(round(ns * noise.uniform(1, 1 + spread)),))
                for n in range(20)
            ))
            for at, ns in enumerate(times)
        )  # fmt: skip
        return TimedSeries(at_s=1, stage=stage, seconds=1, results=tuple(results), **roles)

    journal.add(*(series(stage, (1000, 500)) for stage in ("screen", "race", "final")))
    journal.add(series("fresh", fresh_ns, spread, best=1, earlier_winner=earlier_winner))
    journal.add(End(at_s=2, roof_ns=None, is_exhaustive=True))
    return result_of(Journal.read(journal.path))


@pytest.mark.parametrize(
    ("fresh_ns", "spread", "speedup"), [(800, 0, 1.25), (1000, 0, 1), (985, 0, 1), (940, 0.6, 1)]
)
def test_only_the_fresh_run_can_claim_a_win(tmp_path, fresh_ns, spread, speedup):
    row = searched(tmp_path, (1000, fresh_ns), spread)
    assert (row.speedup, row.best) == (speedup, {"A": int(speedup > 1)})
    assert ("Nothing beat the defaults" in (row.message or "")) == (speedup == 1)


@pytest.mark.parametrize(
    ("best_ns", "earlier_ns", "winner", "speedup"),
    [
        (500, 800, 1, 2),
        (800, 500, 2, 2),
        (790, 800, 2, 1.25),  # Too small a gain.
        (1000, 1000, 2, 1),  # The defaults must beat it too.
        (1000, 1250, 0, 1),
    ],
)
def test_an_earlier_winner_yields_only_to_one_that_beats_it(
    tmp_path, best_ns, earlier_ns, winner, speedup
):
    row = searched(tmp_path, (1000, best_ns, earlier_ns), earlier_winner=2)
    assert (row.best, row.speedup) == ({"A": winner}, speedup)
    assert (row.kept_earlier, row.beats_defaults) == (winner == 2, speedup > 1)
    assert ("earlier winner was kept" in (row.message or "")) == (winner == 2)


def test_a_stored_search_opens():
    row = result_of(Journal.read(Path(__file__).with_name("synthetic-search.jsonl")))
    assert (row.best, row.speedup, row.trials) == ({"X": 4}, 2.4545454545454546, 3)


@pytest.mark.parametrize(
    ("values", "axis"),
    [
        ({"low": 1, "high": 3}, (1, 2, 3)),
        ({"min": 4}, "Did you mean 'low'"),
        ({"low": 8, "high": 40, "step": 16}, (8, 24, 40)),
        ({"low": 8, "high": 40, "factor": 2}, (8, 16, 32)),
        ({"low": 0.1, "high": 0.3, "step": 0.1}, (0.1, 0.2, 0.3)),
        ({"low": 0.1, "high": 0.3}, "Give a 'step'"),
        ({"low": 3, "high": 1}, "range is empty"),
        ({"low": 0, "high": 8, "factor": 2}, "'low' above 0"),
        ({"low": 1, "high": 10**15}, "1 to 10,000 values"),
        ([], "1 to 10,000 values"),
        ([2, 2, "2 * 2"], (2, 4)),
        ([8, "auto"], "is a word, and the default is a number"),
    ],
)
def test_an_axis_is_a_list_or_a_range(tmp_path, values, axis):
    folder = write_kernel(tmp_path, "k", params={"N": 9, "T": 1}, space={"T": values})
    if isinstance(axis, str):
        with pytest.raises(InputError, match=rf"kernel.yaml:\d+: .*{axis}"):
            load_points(find_named([str(folder)]), Reading(Request()))
    else:
        assert load_points(find_named([str(folder)]), Reading(Request()))[
            0
        ].definition.space.axes == {"T": axis}


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"space": {}}, "no 'space' to search"),
        ({"space": {"TILES": [1]}}, "Did you mean 'TILE'"),
        ({"space": {"N": [8, 16]}}, "N=8 changes a, c, so it would do another job"),
        ({"where": ["N % TILE"]}, "is no condition"),
        ({"where": ["TILE = 2"]}, "is no condition"),
        ({"where": ["TILE > 100"]}, "no point of it was found"),
        ({"where": ["ORDER == mn"]}, "there is no param 'mn'"),
        ({"where": ["ORDER < 2"]}, "ORDER is the word 'nm'"),
        ({"where": ["__import__('os').getpid() > 0"]}, "is no condition"),
        ({"llvm": "new"}, "oldest version that can build it"),
        ({"auto": {"sve": {"TILE": 2}}}, "no value for other CPUs"),
        ({"auto": {"neon": {}}}, "Linux calls 'neon' 'asimd'"),
    ],
)
def test_a_space_that_cannot_be_searched_is_refused_at_once(tmp_path, keys, words):
    usual = {"params": {"N": 1000, "TILE": 4, "ORDER": "nm"}, "space": {"TILE": [2, 4]}}
    request = Request(kernels=(str(write_kernel(tmp_path, "k", **usual | keys)),), results=tmp_path)
    with pytest.raises(InputError, match=rf"kernel.yaml:\d+: .*{words}"):
        tune(request, SearchOptions(None, 1, 0), tmp_path / "tuned.yaml", False, ignore)


def test_a_model_is_refused_before_it_is_read(tmp_path):
    (tmp_path / "net.onnx").write_text("not a model")
    request = Request(kernels=("matmul_scheduled", str(tmp_path / "net.onnx")), results=tmp_path)
    with pytest.raises(InputError, match=r"net\.onnx is a whole model, which orch tune does not"):
        plan_searches(request, ignore)


def test_what_has_no_space_is_said_to_be_left_out(tmp_path):
    events = []
    _, tasks = plan_searches(Request(kernels=(str(bowl(tmp_path)), "vec_add")), events.append)
    assert [task.label for task in tasks] == ["bowl"]
    assert Notice("orch tune leaves out what has no 'space': vec_add.") in events


def test_winners_come_back_as_they_were_saved(tmp_path):
    best = {
        "A": "",
        "B": "8x8",
        "C": "-O3 -g",
        "D": "no",
        "E": 0.5,
        "F": -2,
        "G": "null",
        "H": "a: #",
    }
    winner = Winner(device="pi: 5", kernel="k", params={"N": 1e-05}, best=best, source="00123e45")
    write_winners(tmp_path / "tuned.yaml", [winner, winner])
    assert [entry.winner for entry in read_entries(tmp_path / "tuned.yaml")] == [winner]


@pytest.mark.slow
def test_auto_stands_for_the_first_feature_that_the_cpu_has(tmp_path, orch):
    auto = {"bf16": {"W": 3}, "crc32": {"W": 2}, "other": {"W": 1}}
    write_kernel(tmp_path, "k", params={"N": 8, "W": "auto"}, auto=auto)

    def width(*words):
        (row,) = orch("build", "-k", "k", "--variant=opt3_llc3", "--format=json", *words).rows
        return next(flag for flag in row["flags"]["clang"] if flag.startswith("-DW="))

    assert width("--profile=apple-m5") == "-DW=3"
    assert width("--profile=raspberry-pi-5") == "-DW=2"
    assert width("--profile=raspberry-pi-5", "--param=W=7") == "-DW=7"

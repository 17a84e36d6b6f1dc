"""`tuned.yaml`: when a stored winner yields, and what a mistake in an entry does.

The program's times are synthetic: 100 µs at X=4 Y=1, and more with the distance from there.
"""

import shlex

import pytest
import yaml

from orchestrator.kinds.registry import kind_named
from orchestrator.runner.plan import make_plan
from orchestrator.schema.errors import InputError
from orchestrator.schema.events import Notice
from orchestrator.schema.request import Request
from orchestrator.tune.run import tune
from orchestrator.tune.search import SearchOptions
from orchestrator.tune.table import render_tuned
from orchestrator.workspace.winners import read_entries
from tests.support.tuning import bowl

BEST = {"X": 4, "Y": 1}


def entry(**keys):
    """Returns a file with one entry. Its keys are on lines 2 to 6, in the order given here."""
    usual = {"device": "this-machine", "kernel": "bowl", "variant": "prebuilt", "params": {}}
    winners = [usual | {"best": BEST} | keys]
    return yaml.safe_dump({"winners": winners}, default_flow_style=None, sort_keys=False)


def stored(tmp_path):
    return [
        each["best"] for each in yaml.safe_load((tmp_path / "tuned.yaml").read_text())["winners"]
    ]


def search(tmp_path, text, trials=None, budget_s=None, **params):
    """Searches with this text in tuned.yaml, and returns what came of it and the notices."""
    path, events = tmp_path / "tuned.yaml", []
    path.write_text(text)
    request = Request(
        kernels=(str(tmp_path / "bowl"),), params=params, results=tmp_path / "results"
    )
    tuned = tune(request, SearchOptions(budget_s, trials, 0), path, False, events.append)
    return tuned, " ".join(event.text for event in events if isinstance(event, Notice))


def planned(tmp_path, text, **params):
    """Returns the params that `--tuned` gives with this text in tuned.yaml, and the notices."""
    (tmp_path / "tuned.yaml").write_text(text)
    kernels, tuned = (str(tmp_path / "bowl"),), str(tmp_path / "tuned.yaml")
    plan = make_plan(Request(kernels=kernels, tuned=tuned, params=params))
    return plan.benchmarks[0].params, " ".join(plan.notices(()))


@pytest.mark.parametrize("limit", [{"trials": 1}, {"budget_s": 0.001}, {"X": (1, 2), "Y": (0,)}])
def test_the_stored_winner_is_timed_and_kept_whatever_the_limits(tmp_path, limit):
    bowl(tmp_path)
    tuned, _ = search(tmp_path, entry(), **limit)
    (row,) = tuned.rows
    assert (row.best, row.kept_earlier, row.speedup, row.median_ns) == (BEST, True, 2.7, 100e3)
    assert stored(tmp_path) == [BEST]
    table = render_tuned(tuned, "table")
    assert "X=4 Y=1" in table and "The earlier winner was kept" in table


def test_the_stored_winner_yields_to_a_faster_one(tmp_path):
    bowl(tmp_path)
    (row,) = search(tmp_path, entry(best={"X": 2}), X=(4,), Y=(1,))[0].rows
    assert (row.kept_earlier, row.message, stored(tmp_path)) == (False, None, [BEST])


@pytest.mark.parametrize(("saved", "winner"), [(BEST, BEST), ({"X": 1}, {"X": 3, "Y": 0})])
def test_a_winner_that_another_search_saves_meanwhile_is_timed_too(tmp_path, saved, winner):
    # Only in the fresh run is X=3 launched a 50th time, and the file has been read by then.
    (tmp_path / "other.yaml").write_text(entry(best=saved))
    body = f"""cd {shlex.quote(str(tmp_path))}; [ $1 != 3 ] || echo >>launches
        [ "$(cat launches | wc -l)" -lt 50 ] || [ ! -e other.yaml ] || mv other.yaml tuned.yaml"""
    bowl(tmp_path, body)
    tuned, _ = search(tmp_path, "winners: []", X=(3,), Y=(0,))
    fresh = [series for series in tuned.journals[0].state.series if series.stage == "fresh"]
    assert [len(series.results) for series in fresh] == [2, 3]
    assert (tuned.rows[0].best, stored(tmp_path)) == (winner, [winner])


def test_a_stored_winner_that_no_longer_works_yields(tmp_path):
    bowl(tmp_path, "[ $1 != 4 ] || exit 1")
    (row,) = search(tmp_path, entry(), X=(3,), Y=(0,))[0].rows
    assert "The earlier winner, X=4 Y=1, no longer works" in row.message
    assert stored(tmp_path) == [{"X": 3, "Y": 0}]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"best": {"XX": 4}}, "XX: bowl has no such param"),
        ({"best": {"X": "big"}}, "'big' is a word"),
        ({"params": {"YY": 0}, "best": {"X": 4}}, "YY: bowl has no such param"),
        ({"params": {"Y": 0}, "best": {"X": 5}}, "X=5 does not meet 'where'"),
        ({"best": BEST}, "it sets Y, which the space does not have"),
    ],
)
def test_an_entry_that_does_not_fit_is_replaced(tmp_path, keys, words):
    bowl(tmp_path, keys="where: [X < 5]", space="{X: [3]}")
    _, notices = search(tmp_path, entry(**keys))
    assert words in notices and stored(tmp_path) == [{"X": 3}]
    assert planned(tmp_path, (tmp_path / "tuned.yaml").read_text()) == ({"X": 3, "Y": 0}, "")


def test_an_entry_for_every_shape_stays_beside_that_for_one(tmp_path):
    bowl(tmp_path, space="{X: [4]}")
    search(tmp_path, entry(best={"X": 3}))
    text = (tmp_path / "tuned.yaml").read_text()
    assert planned(tmp_path, text)[0] == {"X": 4, "Y": 0}
    assert planned(tmp_path, text, Y=(2,))[0] == {"X": 3, "Y": 2}


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"best": {"XX": 4}}, r"6: XX: bowl has no such param. Did you mean 'X'\?"),
        ({"best": {"x": 4}}, r"6: x: bowl has no such param. Did you mean 'X'\?"),
        ({"best": {"X": "big"}}, "6: X: 'big' is a word, and bowl takes a number"),
        ({"params": {"YY": 0}}, r"5: YY: bowl has no such param. Did you mean 'Y'\?"),
        ({"params": {"Y": "one"}}, "5: Y: 'one' is a word"),
    ],
)
def test_a_name_or_value_that_the_manifest_cannot_take_is_an_error(tmp_path, keys, words):
    bowl(tmp_path)
    with pytest.raises(InputError, match=rf"tuned.yaml:{words}"):
        planned(tmp_path, entry(**keys))


def test_the_entry_for_a_models_layer_is_checked_too(tmp_path):
    def parts(best, kernel="conv_3x3_s1_0123abcd"):
        (tmp_path / "tuned.yaml").write_text(entry(kernel=kernel, dtype="f32", best=best))
        return kind_named("model").tuned_parts(read_entries(tmp_path / "tuned.yaml"))

    best = {"TILE_H": 2, "BLOCK": "auto"}
    assert parts(best) == {"conv_3x3_s1": best}
    assert parts({"UNROLL": 2}, kernel="conv_3x3") == {}
    with pytest.raises(InputError, match=r"tuned.yaml:6: BLOK: .* Did you mean 'BLOCK'"):
        parts({"BLOK": 2})
    with pytest.raises(InputError, match="'big' is a word"):
        parts({"BLOCK": "big"})


@pytest.mark.parametrize("space", ["{X: [3]}", "{}"])
@pytest.mark.parametrize(
    ("keys", "x", "words"),
    [
        ({"device": "this-machin"}, 0, "is for the device 'this-machin', at {}:2."),
        ({"kernel": "bowll"}, 0, "is for the kernel 'bowll', at {}:3."),
        ({"variant": "prebilt"}, 4, "{}:4: bowl has no variant 'prebilt'. Did you mean 'prebuilt'"),
    ],
)
def test_a_misspelt_device_kernel_or_variant_is_pointed_out(tmp_path, space, keys, x, words):
    bowl(tmp_path, space=space)
    params, notices = planned(tmp_path, entry(**keys))
    assert params["X"] == x and words.format(tmp_path / "tuned.yaml") in notices

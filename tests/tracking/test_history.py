"""`orch history` on synthetic runs."""

import csv
import json
import re
import shutil
import sys

import pytest

from orchestrator.display.tables import width_of
from orchestrator.page.runs import write_page
from orchestrator.results.selection import Selection
from orchestrator.results.store.runs import list_runs, read_run
from orchestrator.schema.errors import InputError
from orchestrator.schema.events import ignore
from orchestrator.schema.request import Request
from orchestrator.schema.results import Artifacts, GitState, Health
from orchestrator.tracking.history.histories import read_histories
from orchestrator.tracking.history.table import render_histories
from tests.support import synthetic


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """On day 6 one variant gets slower code. On day 8 the governor slows another."""
    folder = tmp_path_factory.mktemp("results")
    for day in range(12):
        build = synthetic.build(object_sha256=synthetic.digest(str(day >= 6)))
        health = (Health(governor="powersave" if day >= 8 else "performance"),)
        cases = [
            synthetic.result(240 if day >= 6 else 200, build=build, seed=day),
            synthetic.result(4400 if day >= 8 else 4000, variant="opt0_llc0", health=health),
            synthetic.result(900 if day == 4 else 500, variant="opt3_llc0", seed=day),
            synthetic.result(variant="long_" * 12, status="crashed" if day == 11 else "ok"),
            synthetic.result(9000, device="qemu", emulated=True),
        ]
        git = GitState(commit=f"{day:02}" * 20, dirty=False)
        synthetic.save(folder, synthetic.run(cases, day=day, git=git))
    return folder


def read(results, listen=ignore, **chosen):
    return read_histories(results, Selection(**chosen), listen)


def test_steps_are_labelled_as_code_or_drift(orch, results):
    rows = orch("history", "--results", results, "--format", "json").rows
    assert {row["device"] for row in rows} == {"board"}
    (code,), (drift,), odd_night, _ = (row["change_points"] for row in rows)
    assert (code["cause"], code["index"]) == ("code", 6)
    assert code["ratio"] == pytest.approx(1.2, rel=0.01)
    assert code["differences"] == [["commit", "05" * 5, "06" * 5]]
    assert (drift["cause"], drift["index"]) == ("drift", 8)
    assert drift["differences"] == [["governor", "performance", "powersave"]]
    assert odd_night == []
    assert rows[0]["median_ns"][code["run_id"]] == pytest.approx(240, rel=0.01)


def test_the_table_fits_100_columns_and_tells_the_story(results):
    text = render_histories(read(results), "table")
    assert max(map(width_of, text.splitlines())) <= 100
    assert "▁▁▁▁▁▁██████" in text
    assert "opt3_llc3, 2025-01-07: +20%, 200 ns to 240 ns. Code changed" in text
    assert "failed in 1 of 12 runs" in text


def test_steps_are_found_with_no_library_but_numpy(results, tmp_path, monkeypatch):
    for name in ("ruptures", "scipy"):
        monkeypatch.setitem(sys.modules, name, None)
    notices = []
    table = render_histories(read(results, notices.append, variants=["opt3_llc3"]), "table")
    assert not notices
    assert re.search(r" ns +\+20%", table)
    write_page(tmp_path / "page.html", results, [read_run(list_runs(results)[-1])], (), ignore)
    assert re.search(r"\b\d+ steps?\b", (tmp_path / "page.html").read_text())


def test_csv_has_a_line_for_each_run(results):
    text = render_histories(read(results, variants=["opt3_llc3"]), "csv")
    lines = list(csv.DictReader(text.splitlines()))
    assert [line["change_cause"] for line in lines] == [""] * 6 + ["code"] + [""] * 5
    assert lines[0]["params"] == "N=1024"


@pytest.mark.parametrize(
    ("chosen", "message"),
    [
        ({"kernels": ["vec_ad"]}, "Did you mean 'vec_add'"),
        ({"devices": ["board", "qemu"]}, "-d qemu: no such device has a history"),
    ],
)
def test_a_name_with_no_history_is_refused(results, chosen, message):
    with pytest.raises(InputError, match=message):
        read(results, **chosen)


def test_an_empty_folder_is_bad_input(orch):
    assert "orch run" in orch("history", status=2).stderr


def test_unlike_hardware_is_kept_apart_and_an_emulator_of_that_name_left_out(tmp_path):
    for day, cpu in enumerate(["Synthetic-A1", "Synthetic-B2", "Synthetic-A1"]):
        record = synthetic.device(cpu_name=cpu)
        synthetic.save(tmp_path, synthetic.run([synthetic.result()], [record], day=day))
    synthetic.save(tmp_path, synthetic.run([synthetic.result(emulated=True)], day=3))
    notices = []
    lengths = {each.case.device: len(each.points) for each in read(tmp_path, notices.append)}
    assert lengths == {"board (1)": 2, "board (2)": 1}
    assert "(2) has CPU Synthetic-B2" in notices[0].text


def test_damaged_and_newer_runs_are_skipped_and_a_copy_counts_once(tmp_path):
    good, damaged, newer = (synthetic.save(tmp_path, synthetic.run(day=day)) for day in range(3))
    shutil.copytree(good, tmp_path / "backup")
    (damaged / "run.json").write_text("{")
    (newer / "run.json").write_text('{"format_version": 99}')
    notices = []
    assert {len(each.points) for each in read(tmp_path, notices.append)} == {1}
    assert "damaged" in notices[0].text
    assert "newer orch" in notices[1].text


def test_a_case_that_never_had_a_time_is_shown_as_failed(tmp_path):
    synthetic.save(tmp_path, synthetic.run([synthetic.result(status="timeout")]))
    assert "FAILED" in render_histories(read(tmp_path), "markdown")


def test_a_networks_layers_are_left_out_unless_named(tmp_path):
    layer, request = "conv_3x3_0123abcd", Request(subject="layers")
    synthetic.save(tmp_path, synthetic.run([synthetic.result()]))
    synthetic.save(tmp_path, synthetic.run([synthetic.result(kernel=layer)], request=request))
    assert layer not in {history.case.kernel for history in read(tmp_path)}
    assert [history.case.kernel for history in read(tmp_path, kernels=(layer,))] == [layer]


def store_nights(folder, nights):
    for day, results in enumerate(nights):
        synthetic.save(folder, synthetic.run(results, day=day))


def test_exact_counts_have_a_history_in_every_format_and_emulated_times_none(tmp_path):
    nights = [[synthetic.counted(count, device="qemu")] for count in (800, 800, 808, 5600)]
    nights.insert(2, [synthetic.result(device="qemu", emulated=True, status="crashed")])
    store_nights(tmp_path, nights)
    table, lines, document = (render_histories(read(tmp_path), f) for f in ("table", "csv", "json"))

    assert "qemu / vec_add N=1024 (f32, LLVM 17.0.6, emulated instructions)" in table
    assert re.search(r"opt3_llc3 +4 +▁▁▁█ +exact +800 +5,600 +\+600%", table)
    assert "2025-01-04: +1.0%, 800 to 808 instructions. Code changed" in table
    assert "failed in 1 of 5 runs" in table

    last = list(csv.DictReader(lines.splitlines()))[-1]
    assert (last["metric"], last["value"], last["median_ns"]) == ("exact_instructions", "5600", "")

    (row,) = json.loads(document)["rows"]
    assert (row["emulated"], row["unit"], row["median_ns"]) == (True, "instructions", {})
    assert list(row["values"].values()) == [800, 800, 808, 5600]
    steps = [(step["before"], step["after"], step["after_ns"]) for step in row["change_points"]]
    assert steps == [(800, 808, None), (808, 5600, None)]


def test_counts_and_times_under_one_name_are_kept_apart(tmp_path):
    store_nights(tmp_path, [[synthetic.result(200, noise=0)], [synthetic.counted(800)]] * 2)
    values = {each.metric.name: [point.value for point in each.points] for each in read(tmp_path)}
    assert values == {"time": [200, 200], "exact_instructions": [800, 800]}


def tiled(tile, tunables=("TILE",), ns=200, n=1024, swept=()):
    build = synthetic.build(object_sha256=synthetic.digest(str(tile)))
    return synthetic.result(
        ns, params={"N": n, "TILE": tile}, tunables=tunables, swept=swept, build=build
    )


def test_a_history_continues_through_a_tunables_change_and_names_it(tmp_path):
    store_nights(tmp_path, [[tiled(8)]] * 3 + [[tiled(0, ns=2000)]] * 3)
    (history,) = read(tmp_path)
    (step,) = history.change_points
    assert (step.index, step.cause, step.differences) == (3, "code", (("TILE", "8", "0"),))

    lines = csv.DictReader(render_histories([history], "csv").splitlines())
    assert [line["params"] for line in lines] == ["N=1024 TILE=8"] * 3 + ["N=1024 TILE=0"] * 3
    (row,) = json.loads(render_histories([history], "json"))["rows"]
    assert row["params"]["TILE"] == 0
    assert [params["TILE"] for params in row["other_params"].values()] == [8, 8, 8]


def sweep(*tiles):
    return [tiled(tile, tunables=(), swept=("TILE",)) for tile in tiles]


@pytest.mark.parametrize(
    ("nights", "expected"),
    [
        pytest.param([[tiled(8, ())], [tiled(16)], [tiled(8)]], [[8, 16, 8]], id="old format"),
        pytest.param(
            [[tiled(8, ())], [tiled(64, ())], [tiled(8)]], [[8, 8], [64]], id="old one-off"
        ),
        pytest.param([[tiled(8)], [tiled(16, n=2048)]], [[8], [16]], id="another job"),
        pytest.param([sweep(8, 16), sweep(16, 8, 4)], [[8, 8], [16, 16], [4]], id="sweeps"),
        pytest.param([[tiled(8)], sweep(16, 32)], [[8], [16], [32]], id="sweep of other values"),
        pytest.param(
            [[tiled(8)], sweep(8, 16), [tiled(16)], sweep(16, 8)],
            [[8, 8, 16, 8], [16, 16]],
            id="sweeps between nights",
        ),
    ],
)
def test_which_runs_join_a_history(tmp_path, nights, expected):
    store_nights(tmp_path, nights)
    assert [[point.params["TILE"] for point in each.points] for each in read(tmp_path)] == expected


@pytest.mark.parametrize(
    ("changed", "cause", "named"),
    [("executable", "drift", []), ("layout", "code", ["arguments or data"])],
)
def test_a_new_harness_is_the_same_code_but_new_arguments_are_not(tmp_path, changed, cause, named):
    hashes = dict.fromkeys(("executable", "kernel", "layout", "assembly"), synthetic.digest("old"))
    old = synthetic.result(200, artifacts=Artifacts(**hashes))
    new = synthetic.result(400, artifacts=Artifacts(**hashes | {changed: synthetic.digest("new")}))
    store_nights(tmp_path, [[old]] * 3 + [[new]] * 3)
    (step,) = read(tmp_path)[0].change_points
    assert (step.cause, [name for name, _, _ in step.differences]) == (cause, named)

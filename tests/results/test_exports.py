import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from orchestrator.results.exports.formats import export_runs
from tests.support.synthetic import result, run

NAME = "board/vec_add/N:1024/f32/opt3_llc3/17.0.6"
COMPARE = Path("/usr/share/benchmark/compare.py")
MIXED = run(
    [
        result(noise=0),
        result(variant="wrong", status="wrong_answer", message="c[3] <differs> \x1b[0m\x00"),
        result(variant="absent", status="skipped"),
        result(device="dead", status="unreachable"),
        result(777, device="qemu", emulated=True, noise=0),
    ]
)


@pytest.mark.parametrize("format", ["gbench", "bencher", "github-action"])
def test_only_real_times_are_exported_and_the_rest_is_counted(format):
    notices = []
    text = export_runs([MIXED], format, notices.append)
    assert NAME in text
    assert "qemu" not in text and "wrong" not in text
    assert "1 wrong_answer, 1 skipped, 1 unreachable, 1 emulated" in notices[0].text


def compared(folder, old, new):
    if not COMPARE.exists():
        pytest.skip("needs libbenchmark-tools")
    for name, results in (("old.json", old), ("new.json", new)):
        (folder / name).write_text(export_runs([run(results)], "gbench"))
    command = [sys.executable, COMPARE, "-d", "diff.json", "benchmarks", "old.json", "new.json"]
    subprocess.run(command, cwd=folder, check=True, stdin=subprocess.DEVNULL)
    return {each["name"]: each for each in json.loads((folder / "diff.json").read_text())}


def test_google_benchmarks_geometric_mean_weighs_every_case_alike(tmp_path):
    old = [result(2e5, rounds=100), result(8e6, variant="slow", rounds=13)]
    new = [result(2e5, rounds=20), result(32e6, variant="slow", rounds=60)]
    (overall,) = compared(tmp_path, old, new)["OVERALL_GEOMEAN"]["measurements"]
    assert overall["time"] == pytest.approx(1.0, abs=0.01)


def test_repetitions_are_made_of_every_round_and_too_few_are_mentioned():
    notices, cases = [], [result(rounds=50), result(variant="slow", rounds=7)]
    exported = json.loads(export_runs([run(cases)], "gbench", notices.append))["benchmarks"]
    own = [each["iterations"] for each in exported if each["name"] == NAME]
    calls = sum(each.calls * len(each.batch_ns) for each in cases[0].launches)
    assert (len(own), sum(own)) == (7, calls)
    assert "slow has 7 rounds" in notices[0].text


def test_google_benchmarks_own_tool_finds_a_slowdown(tmp_path):
    diff = compared(tmp_path, [result(200)], [result(220)])
    assert diff[NAME]["utest"]["have_optimal_repetitions"]
    assert diff[NAME]["utest"]["time_pvalue"] < 0.001
    assert diff[f"{NAME}_median"]["measurements"][0]["time"] == pytest.approx(0.1, abs=0.01)


def test_bencher_gets_nanoseconds_and_bounds_only_where_there_are_some():
    latency = {"value": 200, "lower_value": 200, "upper_value": 200}
    assert json.loads(export_runs([MIXED], "bencher")) == {NAME: {"latency": latency}}
    few = run([result(rounds=3, noise=0)])
    assert json.loads(export_runs([few], "bencher")) == {NAME: {"latency": {"value": 200}}}


def test_the_github_action_entry_carries_its_warnings():
    (entry,) = json.loads(export_runs([run([result(noise=0, spoiled=range(20))])], "github-action"))
    assert (entry["name"], entry["value"], entry["unit"]) == (NAME, 200, "ns")
    assert "spoiled" in entry["extra"]


def test_slashes_in_names_cannot_make_two_cases_one():
    results = [result(device="a/b", kernel="c"), result(device="a", kernel="b/c")]
    assert len(json.loads(export_runs([run(results)], "bencher"))) == 2


def test_junit_has_every_case_and_plain_seconds_for_real_ones():
    root = ElementTree.fromstring(export_runs([MIXED], "junit"))
    assert root.attrib == {"name": "orch", "tests": "5", "failures": "1", "errors": "1"}
    assert sum(int(suite.get("skipped")) for suite in root) == 1
    assert [test.get("time") for test in root.iter("testcase")] == ["0.000000200000"] + [None] * 4
    assert "c[3] <differs>" in root.find(".//failure").text
    assert root[-1].get("name") == "qemu (emulated)"

import json

from tests.support.synthetic import result, run, save, variants


def test_the_latest_readable_run_is_printed_even_if_a_case_failed(orch, tmp_path):
    results = tmp_path / "results"
    save(results, run())
    wanted = save(results, run([result(status="timeout")], day=1, notices=("pi5 is not set up.",)))
    damaged = save(results, run(day=2))
    (damaged / "run.json").write_text("")
    outcome = orch("report")
    assert wanted.name in outcome.stdout and "FAILED: timeout" in outcome.stdout
    assert f"{damaged.name}/run.json: damaged" in outcome.stderr
    assert "pi5 is not set up." in outcome.stderr


def test_runs_from_anywhere_merge_over_a_chosen_baseline(orch, tmp_path):
    save(tmp_path / "results", run(variants(device="a")))
    other = save(tmp_path / "elsewhere", run(variants(device="b"), day=1))
    rows = orch("report", "latest", other, "--baseline", "opt3_llc3", "--format", "json").rows
    assert [row["device"] for row in rows if row["speedup"] == 1] == ["a", "b"]
    assert {row["baseline"] for row in rows} == {"opt3_llc3"}


def test_an_export_goes_to_the_named_file(orch, tmp_path):
    save(tmp_path / "results", run())
    assert orch("report", "--format", "bencher", "-o", "out/bmf.json").stdout == ""
    assert len(json.loads((tmp_path / "out/bmf.json").read_text())) == 4


def test_no_runs_is_bad_input(orch):
    assert "Make one with orch run" in orch("report", status=2).stderr

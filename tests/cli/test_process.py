"""The command as a process: its arguments as typed, its streams, its folder and an early Ctrl-C."""

import os
import re
import shlex
import signal
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from orchestrator.cli.app import COMMANDS, app
from tests.support import synthetic
from tests.support.command import ORCH

QUICK = ("--variant", "opt3_llc3", "--budget", "0.01")


@pytest.mark.parametrize("values", ["1,024", "1,048,576", "64,2,048"])
def test_a_thousands_separator_is_refused(values, orch):
    outcome = orch("run", "--dry-run", "--param", f"N={values}", status=2)
    assert "thousands separator" in outcome.stderr


@pytest.mark.parametrize(("values", "is_odd"), [("65,536", True), ("64,128,256", False)])
def test_what_may_be_a_sweep_is_one(values, is_odd, orch):
    outcome = orch("run", "--dry-run", "--param", f"N={values}", "--format", "json")
    assert {str(row["params"]["N"]) for row in outcome.rows} == set(values.split(","))
    assert ("thousands separator" in outcome.stderr) == is_odd


def test_a_dash_for_the_output_is_stdout(orch, tmp_path):
    synthetic.save(tmp_path / "results", synthetic.run())
    assert orch("report", "--format", "csv", "-o", "-").stdout.startswith("device,")
    assert not (tmp_path / "-").exists()


@pytest.mark.sweep
@pytest.mark.parametrize("redirection", ["2>&-", ">&-", "<&- >&- 2>&-", "2>&1"])
def test_a_closed_stream_costs_no_result(redirection, orch, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    command = f"exec {shlex.join([*ORCH, 'nightly', *QUICK])} {redirection}"
    status = subprocess.call(command, shell=True, cwd=tmp_path, stdout=writer)
    os.close(writer)
    assert status == 0 and (tmp_path / "results" / "index.html").is_file()
    assert [row["status"] for row in orch("report", "--format", "json").rows] == ["ok"]


@pytest.mark.parametrize("module", ["typer", "pydantic", "numpy"])
def test_ctrl_c_while_a_library_loads_gives_no_traceback(module, tmp_path):
    code = f"""
import runpy, signal, sys
sys.addaudithook(
    lambda event, args: event == "import" and args[0] == {module!r}
    and signal.raise_signal({int(signal.SIGINT)})
)
runpy.run_module("orchestrator", run_name="__main__")
"""
    command = [sys.executable, "-c", code, "run"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 130 and "Traceback" not in done.stderr


@pytest.fixture
def latin1_folder(tmp_path, orch):
    folder = tmp_path / os.fsdecode(b"caf\xe9")
    try:
        folder.mkdir()
    except OSError:
        pytest.skip("this file system takes only UTF-8 names")
    orch("init", cwd=folder)
    return folder


def test_a_folder_whose_name_is_not_utf8_can_hold_results(latin1_folder, orch):
    orch("run", *QUICK, cwd=latin1_folder)
    next(latin1_folder.glob("results/*/cases/*.json")).unlink()
    outcome = orch("report", "--results", latin1_folder / "results", "--format", "json")
    assert [row["status"] for row in outcome.rows] == ["interrupted"]
    orch("nightly", *QUICK, "--results", latin1_folder / "results")


@pytest.mark.parametrize(
    "command",
    [
        "run --hosts inventory/lab.yaml -k vec_add",
        "run -k kernels/my_kernel",
        "build -k my_kernel",
        "explain -k my_kernel",
        "schedule cron",
    ],
)
def test_a_path_that_a_run_would_store_must_be_utf8(command, latin1_folder, orch):
    outcome = orch(*command.split(), cwd=latin1_folder, status=2)
    assert "caf\\xe9" in outcome.stderr and "not UTF-8. Rename it." in outcome.stderr


def test_no_help_names_a_python_type():
    for command in ["", *(name for _, names in COMMANDS.values() for name in names.split())]:
        shown = CliRunner().invoke(app, [*command.split(), "--help"], env={"COLUMNS": "200"}).output
        assert "--help" in shown
        assert not re.findall(r"<(?:bool|str|int|float|path|list\[).*", shown), command

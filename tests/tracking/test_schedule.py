"""Each scheduler's file, checked by that scheduler's tools and, where it can be, by running it."""

import json
import os
import plistlib
import re
import subprocess
import sys
from datetime import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
import yaml

from orchestrator.schema.errors import InputError
from orchestrator.schema.events import ignore
from orchestrator.toolchain.conda import prefixes as conda
from orchestrator.tracking.schedule import plan as schedule_workflow
from orchestrator.tracking.schedule.files import cron_files, launchd_files, systemd_files
from orchestrator.tracking.schedule.plan import Wish, plan_schedule
from tests.support.command import need

AWKWARD = """a b%h $HOME ${{ x }} 'c' "d" \\%e \\\\ é; \\"""
INVENTORY = """
# ${IN_A_COMMENT}
devices:
  board: {host: "${BOARD_HOST}", workdir: "${BOARD_DIR:-/tmp}/${LAB_TOKEN:-x}", optional: true}
"""


def stand_in(path):
    """Prints how it was started."""
    path.parent.mkdir(parents=True, exist_ok=True)
    code = "import json, os, sys; print(json.dumps([sys.argv[1:], os.getcwd(), dict(os.environ)]))"
    path.write_text(f"#!/bin/sh\nexec '{sys.executable}' -c '{code}' \"$@\"\n")
    path.chmod(0o755)
    return str(path)


@pytest.fixture
def tmp_path():
    """Shorter than pytest's own, since a crontab line holds it several times and has a limit."""
    with TemporaryDirectory(dir="/tmp") as short:
        yield Path(short).resolve()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    folder = tmp_path / "a b%h $x 'c' \\"
    folder.mkdir()
    (folder / "lab.yaml").write_text(INVENTORY)
    monkeypatch.chdir(folder)
    for name in filter(re.compile("ORCH_|SSL_|XDG_|(?i:.*_proxy)").match, list(os.environ)):
        monkeypatch.delenv(name)
    variables = {
        "HOME": str(tmp_path), "PATH": "/usr/bin:/bin", "BOARD_HOST": "me@127.0.0.1",
        "BOARD_DIR": f"/{AWKWARD}", "IN_A_COMMENT": "1", "LAB_TOKEN": "hidden-1",
        "ORCH_WEBHOOK": "http://127.0.0.1/hidden-2",
    }  # fmt: skip
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    return folder


@pytest.fixture
def schedule(folder):
    wish = Wish(time(4, 5), Path("lab.yaml"), (), Path("r"), ("--summary", AWKWARD))
    plan = plan_schedule(wish, ignore)
    Path(plan.secrets_file).parent.mkdir(parents=True)
    Path(plan.secrets_file).write_text("LAB_TOKEN='from the file'\n")
    return plan.model_copy(update={"command": (stand_in(folder / "orch"), *plan.command[1:])})


def check_start(output, folder):
    arguments, cwd, environment = json.loads(output)
    assert arguments[-7:] == [
        "nightly", "--hosts", f"{folder}/lab.yaml", "--results", f"{folder}/r", "--summary", AWKWARD
    ]  # fmt: skip
    assert cwd == str(folder)
    assert environment["BOARD_DIR"] == f"/{AWKWARD}"
    assert environment["LAB_TOKEN"] == "from the file"
    assert "IN_A_COMMENT" not in environment


def run_as_cron(line, escapable="%"):
    """Cron drops the backslash before a %, and Debian's also that before another backslash."""
    command = line.split(maxsplit=5)[5]
    assert not re.search(r"(?<!\\)%", command)
    command = re.sub(r"\\(.)", lambda m: m[1] if m[1] in escapable else m[0], command)
    return subprocess.run(["env", "-i", "/bin/sh", "-c", command], cwd="/", timeout=300).returncode


@pytest.mark.parametrize("escapable", ["%", "%\\"])
def test_the_crontab_line_runs_in_an_empty_environment(schedule, folder, escapable):
    (line,) = cron_files(schedule).values()
    assert line.startswith("5 4 * * * ")
    assert run_as_cron(line, escapable) == 0
    check_start((folder / "r/nightly.log").read_text(), folder)


@pytest.mark.slow
def test_the_crontab_line_starts_a_real_nightly_run(orch, tmp_path):
    further = "--variant", "opt3_llc3", "--budget", "0.01", "--no-page"
    line = orch("schedule", "cron", "--", *further, env={"PATH": "/usr/bin:/bin"}).stdout
    assert run_as_cron(line) == 0, (tmp_path / "results/nightly.log").read_text()
    assert len(list(tmp_path.glob("results/*/cases/*.json"))) >= 1


def test_a_line_too_long_for_cron_is_refused(schedule):
    with pytest.raises(InputError, match="shorter PATH"):
        cron_files(schedule.model_copy(update={"variables": {"PATH": "/bin:" * 200}}))


def test_the_plist_parses_and_its_program_runs(schedule, folder):
    (text,) = launchd_files(schedule).values()
    job = plistlib.loads(text.encode())
    assert job["StartCalendarInterval"] == {"Hour": 4, "Minute": 5}
    assert job["ProgramArguments"][:3] == ["/usr/bin/caffeinate", "-i", "-s"]
    where = {"cwd": job["WorkingDirectory"], "env": job["EnvironmentVariables"]}
    check_start(subprocess.check_output(job["ProgramArguments"][3:], **where), folder)


def test_systemd_accepts_its_units_and_reads_back_every_word(schedule, folder, tmp_path):
    for name, text in systemd_files(schedule).items():
        (tmp_path / name).write_text(text)
    command = [need("systemd-analyze"), "verify", *tmp_path.glob("orch-nightly.*")]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "orch-nightly" not in done.stderr
    debug = {**os.environ, "SYSTEMD_LOG_LEVEL": "debug"}
    dump = subprocess.run(command, capture_output=True, text=True, env=debug).stdout
    assert f"WorkingDirectory: {folder}" in dump
    assert f"Environment: BOARD_DIR=/{AWKWARD}\n" in dump
    assert "OnCalendar: *-*-* 04:05:00" in dump
    # The dump quotes for a shell, and still has each $ doubled, as it is until the job starts.
    words = re.search("Command Line: (.*)", dump)[1]
    read = subprocess.check_output(["/bin/sh", "-c", f"printf '%s\\n' {words}"], text=True)
    assert read.splitlines()[3:] == [word.replace("$", "$$") for word in schedule.command]


def test_no_file_or_message_holds_a_secret(orch, folder, schedule):
    outcome = orch("schedule", "systemd", "--hosts", "lab.yaml", "--out", "units", cwd=folder)
    written = [path.read_text() for path in (folder / "units").iterdir()]
    assert len(written) == 2
    assert "ORCH_WEBHOOK='...'" in outcome.stderr
    others = [*cron_files(schedule).values(), *launchd_files(schedule).values()]
    assert not any("hidden-" in text for text in [*written, *others, outcome.stderr])


@pytest.fixture
def actionlint():
    return conda.install("actionlint", ["actionlint"]) / "bin/actionlint"


def test_the_workflow_passes_actionlint_and_its_step_runs(actionlint, orch, folder, tmp_path):
    for words in (["init", "-q"], ["add", "."]):
        subprocess.run([need("git"), *words], cwd=tmp_path, check=True)
    outcome = orch(
        "schedule", "github", "--hosts", "lab.yaml", "--at", "01:30", "--", "--summary", AWKWARD,
        cwd=folder, env={"TZ": "UTC-9"},
    )  # fmt: skip
    assert "hidden-" not in outcome.stdout
    assert "127.0.0.1" not in outcome.stdout
    subprocess.run([actionlint, "-"], input=outcome.stdout, text=True, check=True)
    workflow = yaml.safe_load(outcome.stdout)
    assert workflow[True]["schedule"] == [{"cron": "30 16 * * *"}]  # YAML 1.1 reads `on` as true
    step = workflow["jobs"]["nightly"]["steps"][2]
    assert step["env"]["BOARD_HOST"] == "${{ secrets.BOARD_HOST }}"
    assert "${{" not in step["run"]
    stand_in(tmp_path / "temp/orch/bin/orch")
    runner = {"RUNNER_TEMP": f"{tmp_path}/temp", "HOME": "/home/r", "GITHUB_REPOSITORY": "o/r"}
    output = subprocess.check_output(["/bin/sh", "-ec", step["run"]], cwd=tmp_path, env=runner)
    arguments, cwd, _ = json.loads(output)
    assert arguments[:3] == ["nightly", "--results", "/home/r/orch-nightly/o/r/results"]
    assert arguments[-4:] == ["--hosts", "./lab.yaml", "--summary", AWKWARD]
    assert cwd == str(folder)


def test_the_workflow_installs_the_commit_that_is_installed_here(folder, monkeypatch):
    (folder / "orch-1.dist-info").mkdir()
    (folder / "orch-1.dist-info/METADATA").write_text("Name: orch\nVersion: 1\n")
    monkeypatch.syspath_prepend(folder)
    wish = Wish(time(3), None, (), Path("results"), ())
    with pytest.raises(InputError, match="--install"):
        schedule_workflow.plan_workflow(wish, None, ignore)
    origin = {"url": "https://me:pw@127.0.0.1/o.git", "vcs_info": {"vcs": "git", "commit_id": "a1"}}
    (folder / "orch-1.dist-info/direct_url.json").write_text(json.dumps(origin))
    workflow = schedule_workflow.plan_workflow(wish, None, ignore)
    assert workflow.requirement == "git+https://127.0.0.1/o.git@a1"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--at", "25:00"], "24-hour clock"),
        (["-k", "vec_ad"], "Did you mean 'vec_add'"),
        (["--results", "two\nlines"], "line break"),
        (["--", "--treshold", "5"], "No such option"),
        (["--", "--threshold", "five"], "give a percentage"),
        (["--", "--webhook=http://127.0.0.1/x"], "ORCH_WEBHOOK"),
    ],
)
def test_a_mistake_shows_now_and_not_at_night(orch, words, message):
    outcome = orch("schedule", "cron", *words, status=2)
    assert message in outcome.stderr
    assert not outcome.stdout

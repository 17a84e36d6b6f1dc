"""On a Linux whose conda channel has no qemu, as arm64's may not."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]
# zig's libraries take minutes to build anew, so only qemu gets an empty tools folder.
WITH_NO_QEMU_YET = """
import pathlib, runpy, sys
from orchestrator.toolchain.conda import prefixes
real, empty = prefixes.prefix_of, pathlib.Path(sys.argv.pop(1))
prefixes.prefix_of = lambda name, specs: empty / name if name == "qemu" else real(name, specs)
runpy.run_module(sys.argv.pop(1), run_name="__main__")
"""


@pytest.fixture
def python(tmp_path):
    channel = tmp_path / "channel"
    (channel / "noarch").mkdir(parents=True)
    (channel / "noarch/repodata.json").write_text('{"packages": {}}')
    env = {**os.environ, "ORCH_CONDA_CHANNEL": str(channel)}
    env.pop("ORCH_TEST_NO_SKIPS", None)

    def run(*words):
        command = [sys.executable, "-c", WITH_NO_QEMU_YET, tmp_path, *map(str, words)]
        done = subprocess.run(command, cwd=REPOSITORY, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    return run


def test_the_demo_runs_on_the_device_that_is_left(python, tmp_path):
    options = ("--variant", "opt3_llc3", "--budget", 0.01, "--results", tmp_path / "results")
    done = python("tests.support.demo", *options, "--format", "json")
    assert "ssh-a76: skipped" in done.stderr
    assert [(row["device"], row["status"]) for row in json.loads(done.stdout)["rows"]] == [
        ("ssh-native", "ok")
    ]


def test_the_tests_start_and_those_that_need_it_skip(python):
    assert "need qemu will skip" in python("tests.support.prefetch").stderr
    done = python("pytest", "-p", "no:cacheprovider", "tests/toolchain/test_zig.py", "-k", "qemu")
    assert "needs user-mode qemu" in done.stdout

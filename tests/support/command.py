"""Running `orch` as a user does, and finding the programs that a test needs."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass

import pytest

from orchestrator.toolchain.emulator import qemu_launcher
from tests.support.emulator import why_no_qemu
from tests.support.forking.client import Forked, can_fork

ORCH = [sys.executable, "-m", "orchestrator"]


@dataclass
class Outcome:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def rows(self):
        return self.json["rows"]


def start_orch(*args, cwd, env=None, stdout=subprocess.PIPE, stderr=subprocess.PIPE, fresh=False):
    """Starts the command in a session of its own. With `fresh` it gets a new interpreter."""
    arguments = [*map(str, args)]
    environment = {**os.environ, **{name: os.fspath(value) for name, value in (env or {}).items()}}
    options = {"cwd": cwd, "env": environment, "stdout": stdout, "stderr": stderr}
    if not fresh and can_fork(environment):
        return Forked(arguments, **options)
    return subprocess.Popen(
        [*ORCH, *arguments], stdin=subprocess.DEVNULL, text=True, start_new_session=True, **options
    )


def run_orch(*args, cwd, status=0, env=None, timeout=300, fresh=False):
    """Fails on a traceback, and on another exit status than `status` unless that is None."""
    process = start_orch(*args, cwd=cwd, env=env, fresh=fresh)
    try:
        stdout, stderr = process.communicate(timeout=timeout)
    finally:
        process.kill()
        process.wait()
    assert "Traceback" not in stderr, stderr
    assert status in (None, process.returncode), f"{process.returncode}\n{stdout}\n{stderr}"
    return Outcome(process.returncode, stdout, stderr)


def need(program):
    """The path of a system program. Without it the test skips and names it."""
    found = shutil.which(program, path=f"{os.environ['PATH']}:/usr/sbin:/sbin")
    return found or pytest.skip(f"needs {program}")


def need_qemu(cpu="cortex-a76"):
    """The words that run an AArch64 executable. Without qemu the test skips and says why."""
    if cause := why_no_qemu():
        pytest.skip(f"needs user-mode qemu: {cause}")
    return qemu_launcher(cpu)

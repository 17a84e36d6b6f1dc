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


def run_orch(*args, cwd, status=0, env=None, timeout=300):
    """Fails on a traceback, and on another exit status than `status` unless that is None."""
    done = subprocess.run(
        [*ORCH, *map(str, args)],
        cwd=cwd,
        env={**os.environ, **(env or {})},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert status in (None, done.returncode), f"{done.returncode}\n{done.stdout}\n{done.stderr}"
    return Outcome(done.returncode, done.stdout, done.stderr)


def need(program):
    """The path of a system program. Without it the test skips and names it."""
    found = shutil.which(program, path=f"{os.environ['PATH']}:/usr/sbin:/sbin")
    return found or pytest.skip(f"needs {program}")


def need_qemu(cpu="cortex-a76"):
    """The words that run an AArch64 executable. Without qemu the test skips and says why."""
    if cause := why_no_qemu():
        pytest.skip(f"needs user-mode qemu: {cause}")
    return qemu_launcher(cpu)

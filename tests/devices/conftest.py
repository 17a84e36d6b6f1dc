"""`orch` on a local device whose sensors are a made-up board's."""

import json
import os
import subprocess
import time
from pathlib import Path

import pytest

from orchestrator.results.store.runs import read_run
from tests.support.board import this_cpu_board
from tests.support.command import ORCH, run_orch, start_orch

RUN = ("run", "--variant", "opt3_llc3", "--budget", "0.01", "--format", "json")


class Lab:
    def __init__(self, folder):
        self.folder, self.board = folder, this_cpu_board(folder)
        self.lock, self.workdir = folder / "board.lock", folder / "work"
        self._launcher = self.board.command(
            "launcher", Path(__file__).with_name("launcher.sh").read_text()
        )
        self.prefix, self._started = [], []
        self.configure()

    def configure(self, **keys):
        device = {"transport": "local", "launcher": [str(self._launcher)]}
        device |= {"lock": str(self.lock), "workdir": str(self.workdir), **keys}
        (self.folder / "lab.yaml").write_text(json.dumps({"devices": {"board": device}}))

    def orch(self, *args, status=0):
        environment = self.board.environment
        return run_orch(
            *args, "--hosts", "lab.yaml", cwd=self.folder, env=environment, status=status
        )

    def run(self, *args, status=0):
        """What the command printed, and the one case that it stored."""
        ran = self.orch(*RUN, *args, status=status)
        (result,) = read_run(self.folder / "results" / ran.json["run_id"]).results
        return ran, result

    def report(self):
        return run_orch("report", cwd=self.folder).stdout

    def doctor(self):
        return self.orch("doctor", "--format", "json").rows

    def start(self, *args, **variables):
        words, env = (*RUN, *args, "--hosts", "lab.yaml"), self.board.environment | variables
        if self.prefix:
            process = subprocess.Popen(
                [*self.prefix, *ORCH, *words],
                cwd=self.folder,
                env=os.environ | env,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
            )
        else:
            process = start_orch(*words, cwd=self.folder, env=env)
        self._started.append(process)
        return process

    def start_held(self, **variables):
        """A run that stays in its first launch until `release`, and its conductor's process id."""
        self.board.write("hold", "")
        process = self.start(**variables)
        self.wait_for((self.board.root / "conductor").exists)
        return process, int(self.board.read("conductor"))

    def release(self):
        (self.board.root / "hold").unlink(missing_ok=True)

    def close(self):
        self.release()
        for process in self._started:
            process.kill()
            process.communicate()

    @staticmethod
    def wait_for(condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline, "it never came to pass"
            time.sleep(0.01)

    @staticmethod
    def wait_to_hear(process, words):
        line = next((line for line in process.stderr if words in line), None)
        assert line, f"it ended without saying '{words}'"
        return line


@pytest.fixture
def lab(tmp_path):
    if not Path("/proc/cpuinfo").exists():
        pytest.skip("needs Linux")
    made = Lab(tmp_path)
    yield made
    made.close()

"""Servers that a test starts, and that end with it."""

import os
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

PATIENCE_S = 120


class Daemons(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.environment = Path(folder), {}

    def start(self, name, *command):
        with (self.folder / f"{name}.log").open("ab") as log:
            process = subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", *map(str, command)],
                cwd=self.folder,
                env={**os.environ, **self.environment},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.callback(process.wait)
        self.callback(process.kill)
        return process

    def ask(self, *command, check=True, **variables):
        done = subprocess.run(
            list(map(str, command)),
            cwd=self.folder,
            env={**os.environ, **self.environment, **variables},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE_S,
        )
        assert not (check and done.returncode), f"{command}: {done.stdout}{done.stderr}"
        return done.stdout.strip()

    def wait_until(self, condition, what):
        deadline = time.monotonic() + PATIENCE_S
        while not condition():
            if time.monotonic() > deadline:
                logs = (f"{p.name}:\n{p.read_text()[-1500:]}" for p in self.folder.glob("*.log"))
                raise AssertionError("\n".join([f"Never came to pass: {what}", *logs]))
            time.sleep(0.1)

"""A lab on loopback, and the five promises that `orch run` keeps after any fault.

Each device runs `steady` and then `moody` (see moody.c), in two variants. The promises are
`Running.finish` (it ends), `Rig.expect` (finished cases, the cause), `Rig.expect_idle` and
`Rig.expect_resume`.
"""

import json
import os
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import yaml

from orchestrator.results.store.runs import list_runs, read_run
from tests.support.ceilings import spare_calibration
from tests.support.command import Outcome, start_orch
from tests.support.ssh.faulty_link import FaultyLink

VARIANTS = ("opt0_llc0", "opt3_llc3")
# Only ends a test that hangs. Where orch must not wait for a timeout, tests give it twice this.
PATIENCE_S = 300


def eventually(condition, what):
    deadline = time.monotonic() + PATIENCE_S
    while not (answer := condition()):
        assert time.monotonic() < deadline, f"still waiting for {what}"
        time.sleep(0.01)
    return answer


def processes_in(folder):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "cwd").readlink().is_relative_to(folder):
                found.append((process / "cmdline").read_bytes())
    return found


class Running:
    def __init__(self, arguments, folder, env, command="run"):
        self._out, self._err = (folder / f"{time.monotonic_ns()}.{n}" for n in ("out", "err"))
        with self._out.open("w") as out, self._err.open("w") as err:
            words = (command, "--format", "json", *arguments)
            self.process = start_orch(*words, cwd=folder, env=env, stdout=out, stderr=err)

    @property
    def stderr(self):
        return self._err.read_text()

    def wait_for(self, condition, what):
        eventually(lambda: condition() or self.process.poll() is not None, what)
        assert condition(), f"it ended before {what}:\n{self.stderr}"

    def signal(self, number):
        """To its whole process group, as a terminal does."""
        os.killpg(self.process.pid, number)

    def finish(self, status, *, patience_s=PATIENCE_S):
        self.process.wait(patience_s)
        assert "Traceback" not in self.stderr, self.stderr
        assert self.process.returncode == status, self.stderr + self._out.read_text()
        return Outcome(status, self._out.read_text(), self.stderr)

    def stop(self):
        self.process.kill()
        self.process.wait()


class Rig(ExitStack):
    def __init__(self, folder, server, kernels, facts=None):
        super().__init__()
        self.folder, self.server, self.kernels = folder, server, list(kernels)
        self.results = folder / "results"
        self.devices, self.links, self.inventory = {}, {}, {}
        self._facts = facts

    def add(self, name, *files, server=None, **keys):
        """Returns the device's work folder, which starts with these empty files."""
        home = self.folder / f"device-{len(self.devices)}"
        own = {"workdir": str(home / "work"), "lock": f"{home}.lock", "pin": False}
        self.devices[name] = (server or self.server).device(**{**own, **keys})
        self.workdir(name).mkdir(parents=True, exist_ok=True)
        for file in files:
            (self.workdir(name) / file).touch()
        if self._facts:
            spare_calibration(name, self._facts)
        return self.workdir(name)

    def add_linked(self, name, *files, rtt_s=0.0):
        link = self.links[name] = self.enter_context(FaultyLink(self.server.port, rtt_s))
        self.add(name, *files, port=link.port)
        return link

    def workdir(self, name):
        return Path(self.devices[name]["workdir"])

    def arguments(self, variants=VARIANTS):
        hosts = self.folder / "lab.yaml"
        text = yaml.safe_dump({**self.inventory, "devices": self.devices}, allow_unicode=True)
        if not hosts.exists() or hosts.read_text() != text:
            hosts.write_text(text)
        chosen = [*(f"--kernel={k}" for k in self.kernels), *(f"--variant={v}" for v in variants)]
        return ["--hosts", hosts, "--results", self.results, "--budget", "0.001", *chosen]

    def start(self, *options, variants=VARIANTS, **env):
        return self._start([*self.arguments(variants), *options], env)

    def resume(self, *options):
        return self._start(["--results", self.results, "--resume", "latest", *options], {})

    def _start(self, arguments, env):
        running = Running(arguments, self.folder, env)
        self.callback(running.stop)
        return running

    def is_held(self, name):
        """Whether `moody` waits there, with the cases of `steady` stored."""
        if not (self.workdir(name) / "held").exists():
            return False
        return sum(case[:2] == (name, "steady") for case in self.finished()) >= len(VARIANTS)

    def release(self, name):
        (self.workdir(name) / "hold").unlink(missing_ok=True)

    def run(self):
        return read_run(list_runs(self.results)[-1])

    def finished(self):
        """The files of the good cases, with their contents and times."""
        found = {}
        for path in self.results.glob("[!.]*/cases/[!.]*.json"):
            stored = json.loads(content := path.read_bytes())
            if stored["status"] == "ok":
                key = tuple(stored["case"][part] for part in ("device", "kernel", "variant"))
                found[key] = (content, path.stat().st_mtime_ns)
        return found

    def expect(self, name, statuses, cause="", run=None):
        """`statuses` are in the order of the plan. Each that is not ok must name the cause."""
        results = [each for each in (run or self.run()).results if each.case.device == name]
        assert [each.status for each in results] == statuses, [each.message for each in results]
        for each in results:
            assert each.launches if each.status == "ok" else cause in each.message, each.message

    def expect_idle(self):
        """Nothing runs in a work folder, and no partial upload lies there."""

        def remains():
            stages = [p for name in self.devices for p in self.workdir(name).glob(".upload-*")]
            return stages + [p for f in self.folder.glob("device-*") for p in processes_in(f)]

        with suppress(AssertionError):
            eventually(lambda: not remains(), "the devices to be idle")
        assert not (left := remains()), left

    def expect_resume(self, redone=()):
        """Every case ends good and paired. Finished ones are untouched, but for `redone`."""
        before, run = self.finished(), self.run()
        outcome = self.resume().finish(0)
        after = self.finished()
        assert {case for case in before if after[case] != before[case]} == set(redone)
        assert f" {len(run.results) - len(before)} cases to do" in outcome.stderr
        unfinished = {each.case.device for each in run.results if each.status != "ok"}
        for name in set(self.devices) - unfinished:
            assert f"\n{name}: connecting" not in outcome.stderr
        assert len(list_runs(self.results)) == 1
        assert len(outcome.rows) == len(run.info.planned)
        assert all(row["status"] == "ok" and row["speedup_low"] for row in outcome.rows)
        self.expect_idle()
        return outcome

"""Seeded sequences of nights, each with one mishap: none ends green, and every other night does."""

import os
import random
from dataclasses import dataclass, field
from itertools import product

import pytest

from tests.support.project import CRASH, HANG, SLOWER, Project, alarms

pytestmark = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")

KERNELS, PROGRAMS = ("plain", "team", "tuned"), ("script",)
MISHAPS = ("crash", "hang", "answer", "slowdown", "rename")
SEQUENCES = [
    *product(MISHAPS, (*KERNELS, *PROGRAMS)),
    *product(["lost device"], ("unset", "unplugged", "rack")),
]
SEED = int(os.environ.get("ORCH_TEST_SEED", "0"))


@dataclass
class Lab:
    """A pool of two boards and an optional device, with three kernels and a program."""

    project: Project
    draw: random.Random
    monkeypatch: pytest.MonkeyPatch
    keys: dict = field(default_factory=dict)
    """For each benchmark, how it now departs from the usual."""
    tile: int = 2
    night_options: dict = field(default_factory=dict)

    def __post_init__(self):
        self.keys = {name: {} for name in (*KERNELS, *PROGRAMS)}
        self.keys["team"]["threads"] = self.keys["script"]["threads"] = "openmp"
        self.monkeypatch.setenv("SPARE_SHELL", "sh")
        spare = self._board("spare") | {"command": ["${SPARE_SHELL}"], "optional": True}
        pool = [{"name": name, **self._board(name)} for name in "ab"]
        self.project.set_devices({"rack": {"pool": pool}, "spare": spare})

    def _board(self, name):
        """It answers unless there is a file `NAME.dead`. Its lock is the tests' one."""
        own = self.project.folder / name
        shell = ["sh", "-c", 'test ! -e "$0.dead" && exec sh', str(own)]
        return {"transport": "command", "command": shell, "workdir": str(own)}

    def night(self, **options):
        for name, keys in self.keys.items():
            write = self.project.program if name.startswith(PROGRAMS) else self.project.kernel
            write(name, **keys)
        self.project.tune("tuned", self.tile, ("rack", "spare"))
        return self.project.night(threads=(1, 2), **self.night_options | options)

    def harmless_night(self):
        """Makes a change that must raise no alarm, and returns the night after it."""
        kernel, dead = self.draw.choice(KERNELS), self.project.folder / "a.dead"
        match self.draw.choice(["comment", "rewrite", "retune", "narrow", "device", "board"]):
            case "comment":
                self.keys["script"]["comment"] = str(self.draw.random())
            case "rewrite":
                self.keys[kernel]["addend"] = "(x[i] - x[i] + 1)"
            case "retune":
                self.tile, self.keys["tuned"]["steps"] = 4, 250
            case "narrow":
                return self.night(
                    only=[self.draw.choice(["team", "script", "script/a"])], tuned=None
                )
            case "device":
                return self.night(devices=(self.draw.choice(["rack", "spare"]),))
            case "board":
                dead.touch()
        return self.night()

    def plant(self, mishap, victim):
        """Returns the name under which the alarm is expected, of a benchmark or a device."""
        is_program, keys = victim in PROGRAMS, self.keys.get(victim)
        match mishap:
            case "crash":
                keys["before"] = "kill -SEGV $$" if is_program else CRASH
            case "hang":
                keys["before"] = "exec sleep 1000" if is_program else HANG
                self.night_options["timeout_s"] = 3
            case "answer" if is_program:
                keys["checksum"] = self.draw.choice([8, "$((6 + OMP_NUM_THREADS))"])
            case "answer":
                keys["addend"] = "2"
            case "slowdown" if is_program:
                keys["ms"] = 5 * SLOWER
            case "slowdown" if victim == "tuned":
                self.tile *= SLOWER
            case "slowdown":
                keys["tile"] = 2 * SLOWER * (SLOWER if victim == "team" else 1)
            case "rename":
                self.project.remove(victim)
                self.keys[f"{victim}_2"] = self.keys.pop(victim)
            case "lost device":
                return self._lose(victim)
        return victim

    def _lose(self, how):
        if how == "rack":
            for board in "ab":
                (self.project.folder / f"{board}.dead").touch()
            return "rack"
        self.monkeypatch.setenv("SPARE_SHELL", "false" if how == "unplugged" else "")
        return "spare"


@pytest.mark.parametrize(("mishap", "victim"), SEQUENCES)
def test_no_bad_night_ends_green_and_no_good_one_red(tmp_path, monkeypatch, mishap, victim):
    draw = random.Random(f"{SEED} {mishap} {victim}")
    lab = Lab(Project(tmp_path), draw, monkeypatch)
    assert alarms(lab.night()) == (0, {})
    for _ in range(draw.randint(1, 2)):
        assert alarms(lab.harmless_night()) == (0, {})

    culprit = lab.plant(mishap, victim)
    for _ in range(1 if mishap == "hang" else 2):
        night = lab.night()
        assert night.exit_status == (3 if mishap == "slowdown" else 1)
        raised = [row for row in night.comparison.changes if row.alarm]
        assert any(culprit in (row.kernel.partition("/")[0], row.device) for row in raised)

    lab.project.accept()
    has_failed = any(row.status not in (None, "ok") for row in raised)
    if mishap != "hang":
        assert lab.night().exit_status == (1 if has_failed else 0)

"""Builds that start for a board's last target, while it is still being reached."""

import json
from concurrent.futures import Future

import pytest

import orchestrator
from orchestrator.devices.jobs import Limits
from orchestrator.devices.lab import visit_all
from orchestrator.devices.memory import LastTarget
from orchestrator.devices.targets import this_machine
from orchestrator.kinds.benchmark import Recipe
from orchestrator.schema.events import ignore
from orchestrator.schema.inventory import Device
from orchestrator.workspace.profiles import load_profile
from tests.support.ceilings import spare_calibration


class GatedBoard:
    """This machine behind a command that gives no shell until the file `gate` exists."""

    def __init__(self, folder):
        self.gate, self.guesses = folder / "gate", []
        wait = 'until [ -e "$0" ]; do sleep 0.02; done; exec sh'
        command = ("sh", "-c", wait, str(self.gate))
        self.device = Device(name="board", transport="command", command=command)

    def visit(self):
        """Returns the target that the probe gave."""
        records = []
        failures = visit_all(
            [self.device],
            lambda visit: records.append(visit.record),
            "test",
            Limits(),
            ignore,
            start_builds=self._start_builds,
        )
        assert not failures
        self.gate.unlink()
        return records[0].target

    def _start_builds(self, name, target):
        """Opens the gate with a build that never ends, so a second one must never be asked for."""
        self.guesses.append((name, target))
        self.gate.touch()
        yield Future()
        pytest.fail("a second build was started")


def test_builds_start_before_a_known_board_answers(tmp_path):
    board = GatedBoard(tmp_path)
    board.gate.touch()
    target = board.visit()
    assert board.guesses == []
    assert board.visit() == target
    assert board.guesses == [("board", target)]


def test_the_probe_overrules_a_wrong_guess_and_replaces_it(tmp_path):
    board, mac = GatedBoard(tmp_path), load_profile("apple-m5").target
    LastTarget(board.device).keep(mac)
    probed = board.visit()
    assert board.guesses == [("board", mac)]
    assert LastTarget(board.device).read() == probed != mac


def test_a_run_builds_early_and_measures_that_very_build(tmp_path, monkeypatch):
    board, hosts, builds, build = GatedBoard(tmp_path), tmp_path / "lab.yaml", [], Recipe.build
    device = {"transport": "command", "command": board.device.command}
    device |= {"workdir": str(tmp_path / "work"), "lock": str(tmp_path / "lock")}
    hosts.write_text(json.dumps({"devices": {"board": device}}))
    spare_calibration("board", this_machine())
    board.gate.touch()
    board.visit()

    def build_and_open_the_gate(recipe, target):
        builds.append(build(recipe, target))
        board.gate.touch()
        return builds[-1]

    monkeypatch.setattr(Recipe, "build", build_and_open_the_gate)
    options = {"budget": 0.001, "timeout": 120, "results": tmp_path / "results"}
    run = orchestrator.run(hosts, variants="opt3_llc3", **options)
    assert [row.status for row in run.rows] == ["ok"]
    assert len(builds) == 1

from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from orchestrator.results.store.runs import list_runs, read_run
from orchestrator.schema.errors import ToolchainError
from tests.faults.rig import Running, eventually
from tests.support.booted.debian import mirror
from tests.support.booted.image import image
from tests.support.booted.machine import Machine, require_programs
from tests.support.command import run_orch
from tests.support.kernels import write_kernel

# An emulator on a loaded machine can take long over anything. No test waits for this to pass.
PATIENT = ("--timeout", 900)
BRIEF = ("--variant", "opt3_llc3", "--budget", "0.001")


@pytest.fixture(scope="session", autouse=True)
def _boards_own_defaults(_private_environment):
    """The default work folder is part of what is tested, and is on the board."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("ORCH_WORKDIR")
        yield


@pytest.fixture(scope="session", autouse=True)
def _image(_private_environment):
    try:
        require_programs()
        mirror()
    except ToolchainError as error:
        pytest.skip(str(error))
    image()


@pytest.fixture(scope="session")
def board(tmp_path_factory):
    with Machine(tmp_path_factory.mktemp("board")) as booted:
        yield booted


@pytest.fixture(scope="session")
def kernels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kernels")
    restless = Path(__file__).with_name("restless.c").read_text()
    return {
        "steady": write_kernel(folder, "steady"),
        "restless": write_kernel(folder, "restless", text=restless),
    }


class Desk(ExitStack):
    """One person's folder on the controller, with an inventory of the board."""

    def __init__(self, folder, board, kernels, user="bench"):
        super().__init__()
        self.folder, self.board, self.kernels, self.user = folder, board, kernels, user
        self.workdir = f"/home/{user}/.cache/orch/uploads"
        folder.mkdir(exist_ok=True)
        self.configure()

    def configure(self, **keys):
        """With `emulated=False` orch treats it as hardware. Tests judge none of those times."""
        device = self.board.device(self.user, **keys)
        (self.folder / "lab.yaml").write_text(yaml.safe_dump({"devices": {"board": device}}))

    def orch(self, command, *words, status=0):
        words = (*words, "--hosts", "lab.yaml", *PATIENT)
        return run_orch(command, *words, cwd=self.folder, status=status, timeout=1800)

    def choice(self, *names):
        return (*(f"--kernel={self.kernels[name]}" for name in names), *BRIEF)

    def run(self, *names, status=0):
        return self.orch("run", *self.choice(*names), "--format", "json", status=status)

    def resume(self):
        words = ("run", "--resume", "latest", "--format", "json", *PATIENT)
        return run_orch(*words, cwd=self.folder, timeout=1800)

    def start(self, *names):
        running = Running(["--hosts", "lab.yaml", *self.choice(*names), *PATIENT], self.folder, {})
        self.callback(running.stop)
        return running

    def findings(self, status=0):
        rows = self.orch("doctor", "--format", "json", status=status).rows
        return {row["check"]: row for row in rows if row["device"] == "board"}

    def stored(self):
        return read_run(list_runs(self.folder / "results")[-1])

    def shell(self, script):
        return self.board.run(
            f"mkdir -p {self.workdir} && cd {self.workdir} && {script}", self.user
        )

    def as_root(self, script, *, undo):
        self.callback(self.board.run, undo)
        self.board.run(script)

    def ask_for(self, file):
        """One of the files that restless.c obeys."""
        self.callback(self.shell, f"rm -f {file} held")
        self.shell(f"touch {file}")

    def wait_until_held(self, running):
        running.wait_for(lambda: "measuring restless" in running.stderr, "the kernel's start")
        eventually(lambda: self.shell("[ ! -e held ] || echo held"), "the hold")


@pytest.fixture
def desk(tmp_path, board, kernels):
    with Desk(tmp_path, board, kernels) as own:
        yield own


@pytest.fixture
def guests_desk(tmp_path, board, kernels):
    with Desk(tmp_path / "guest", board, kernels, "guest") as own:
        yield own

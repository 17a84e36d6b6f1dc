"""A user's folder, with an inventory and kernels, from which the commands are run on a lab."""

import os
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import yaml

from orchestrator.results.store.runs import list_runs, read_run
from tests.faults.rig import VARIANTS, Running, eventually
from tests.support import slowdown
from tests.support.command import need, run_orch
from tests.support.graphs import graph_model, saved
from tests.support.kernels import write_kernel
from tests.support.tuning import bowl

BRIEF = (*(f"--variant={variant}" for variant in VARIANTS), "--budget=0.001")
_ONE_LAYER = "(float[1, 8] x) => (float[1, 4] y) { y = MatMul(x, w) }"
MOODY = (Path(__file__).parents[2] / "faults/moody.c").read_text()


class User(ExitStack):
    """Its kernels are `steady`, and `moody`, which waits while its work folder has `hold`."""

    def __init__(self, folder, environment=None):
        super().__init__()
        self.folder, self.environment = folder, environment or {}
        self.wants_fresh_interpreters = False
        write_kernel(folder, "steady")
        write_kernel(folder, "moody", text=MOODY)

    def has(self, **devices):
        (self.folder / "lab.yaml").write_text(yaml.safe_dump({"devices": devices}, sort_keys=False))

    def orch(self, *words, status=0, hosts=True):
        words = (*words, *(["--hosts=lab.yaml"] if hosts else []))
        fresh = self.wants_fresh_interpreters
        return run_orch(*words, cwd=self.folder, env=self.environment, status=status, fresh=fresh)

    def json(self, *words, **options):
        return self.orch(*words, "--format=json", **options)

    def run(self, *options, status=0):
        return self.json("run", "-k", "steady", *BRIEF, *options, status=status)

    def start(self, *options, command="run"):
        running = Running(["--hosts=lab.yaml", *options], self.folder, self.environment, command)
        self.callback(running.stop)
        return running

    def start_held(self, workdir):
        """A run with the cases of `steady` stored, which stays in `moody` until `release`."""
        workdir.mkdir(parents=True, exist_ok=True)
        (workdir / "held").unlink(missing_ok=True)
        self._hold = workdir / "hold"
        self._hold.touch()
        self.callback(self.release)
        running = self.start("-k", "steady", "-k", "moody", *BRIEF, "--timeout=200")
        running.wait_for(lambda: (workdir / "held").exists() and len(self.good()) == 2, "the hold")
        return running

    def release(self):
        self._hold.unlink(missing_ok=True)

    def stored(self):
        return read_run(list_runs(self.folder / "results")[-1])

    def good(self):
        return [result for result in self.stored().results if result.status == "ok"]

    def doctor(self, *options, status=0):
        rows = self.json("doctor", *options, status=status).rows
        return {(row["device"], row["check"]): row for row in rows}

    def expect_no_process(self, workdir=None):
        """Of those that the commands start here, or that run in a device's work folder."""

        def left():
            found = []
            for process in psutil.process_iter():
                with suppress(psutil.Error):
                    if Path(process.cwd()) in (self.folder, workdir):
                        found.append(process.cmdline())
            return found

        with suppress(AssertionError):
            eventually(lambda: not left(), "every process to end")
        assert not (found := left()), found

    def try_every_command(self, device):
        """All that visit a device. Returns the rerun's verdict on a real slowdown."""
        assert self.doctor()[None, "toolchain"]["state"] == "ok"
        assert all(r["device"].startswith(device) for r in self.json("calibrate").rows)
        case = ("-k", "chain", "--variant=opt3_llc3")
        self._commit(slowdown.FAST)
        self.json("nightly", *case, "--budget=0.01")
        self._commit(4 * slowdown.SLOW)
        (change,) = self.json("nightly", *case, "--budget=0.01", status=3).rows
        assert (change["verdict"], change["basis"]) == ("regression", "rerun")
        (again,) = self.json("compare", "previous", "latest", status=3).rows
        assert again["basis"] == "rerun"
        assert "the change" in self.orch("bisect", *case, "--good=HEAD~", "--bad=HEAD").stdout
        space = "{X: [0, 4], Y: [0]}"
        (tuned,) = self.json("tune", "-k", bowl(self.folder, space=space), "--trials=2").rows
        assert (tuned["device"], tuned["best"]) == (device, {"X": 4, "Y": 0})
        assert device in self.orch("reproduce", "opt-llc", "--budget=0.001", status=None).stdout
        model = saved(graph_model(_ONE_LAYER, w=(8, 4)), self.folder)
        assert device in self.orch("model", model, "--measure", "--budget=0.001").stdout
        self.run()
        self.orch("report", "--html=page.html", "--plot=roofs.svg", hosts=False)
        assert "Rooflines" in (self.folder / "page.html").read_text()
        for command in ("roofline", "explain"):
            assert device in self.orch(command, "--run=latest", hosts=False).stdout
        self.expect_no_process()
        return change

    def _commit(self, steps):
        slowdown.write_kernel(self.folder, steps)
        git = [need("git"), "-c", "user.name=test", "-c", "user.email=test@localhost"]
        env = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        for words in (["init"], ["add", "chain"], ["commit", "-m", "the change"]):
            subprocess.run(
                [*git, *words], cwd=self.folder, env=env, check=True, capture_output=True
            )

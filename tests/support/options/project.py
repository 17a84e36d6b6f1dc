"""A synthetic project with a benchmark in each form that `-k` takes, and `orch` in this process."""

import hashlib
import io
import shlex
import shutil
import subprocess
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import asdict, dataclass, field
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import count
from pathlib import Path
from threading import Thread

import numpy as np
import pytest
import typer
import yaml

from orchestrator.cli.app import app
from orchestrator.devices.jobs import Series
from orchestrator.devices.visit import Visit
from orchestrator.model_report.measure import layer_kernels
from orchestrator.networks.graph.load import load_network
from orchestrator.schema.errors import OrchError
from orchestrator.tracking.compare.rerun import Rules
from tests.support.command import Outcome
from tests.support.graphs import graph_model, saved

ORCH = typer.main.get_command(app)
INPUT = np.full((2, 3, 8, 8), 0.25, "f4")
"""What `inputs.npz` has for the model."""
INPUT_HASH = hashlib.sha256(INPUT.tobytes()).digest()
MARK = 149
"""The `max_temp_c` by which a device is known to come from `lab.yaml`."""


@dataclass(frozen=True)
class Form:
    """One way to write a benchmark of some kind. Its fields can stand in a command's words."""

    name: str
    kind: str
    suffix: str = ""
    variant: str = "opt3_llc3"
    other: str = "opt0_llc0"
    """A second variant, if it has one."""
    bisected: str = "opt1"
    """A variant that no command follows by default."""
    param: str = "N"
    llvm: str = "17.0.6"
    profile: str = "apple-m5"
    """What to build it for."""

    @property
    def words(self):
        paths = {"k": f"./{self.name}{self.suffix}", "twin": f"./twin_{self.name}{self.suffix}"}
        return asdict(self) | paths


_READY_MADE = {"variant": "prebuilt", "bisected": "prebuilt"}
FORMS = (
    Form("manifest", "kernel"),
    Form("bare", "kernel", ".mlir"),
    Form("source", "program"),
    Form("prebuilt", "program", **_READY_MADE, other="second"),
    Form("executable", "program", **_READY_MADE, other="prebuilt", profile=""),
    Form("network", "model", ".onnx", other="onnxruntime", param="batch", llvm="21"),
)

_TUNABLE = {"params": {"N": 16, "TILE": 1}, "space": {"TILE": [*range(1, 65)]}, "threads": "own"}
_VECTOR = {"dtype": "T", "shape": ["N"]}
_KERNEL = {
    "source": "twice.c",
    "function": "twice",
    "dtypes": ["f32", "f64"],
    "args": [{"name": "a", **_VECTOR}, {"name": "c", "role": "out", **_VECTOR}],
    "work": "N",
    "reference": "reference.py",
}
_PREBUILT = {
    "prebuilt": {"aarch64-macos": "mac.sh", "aarch64-linux": "run.sh", "x86_64-linux": "run.sh"},
    "argv": ["${N}", "${TILE}"],
    "params": _TUNABLE["params"] | {"IDLE": 1},
    "variants": {"second": {"argv": ["second", "${N}"]}},
}
_MLIR = """func.func @twice(%a: memref<16xf32>, %c: memref<16xf32>) {{
  %up = arith.constant {up} : f32
  %down = arith.constant {down} : f32
  affine.for %i = 0 to 16 {{
    %x = affine.load %a[%i] : memref<16xf32>
    %y = arith.mulf %x, %up : f32
    %z = arith.mulf %y, %down : f32
    affine.store %z, %c[%i] : memref<16xf32>
  }}
  return
}}
"""
_GRAPH = """(float[N, 3, 8, 8] x) => (float[N, 16, 8, 8] y) {
    c = Conv <pads = [1, 1, 1, 1]> (x, w)
    y = Relu(c)
}"""
_PUBLISHED = {
    "title": "Synthetic",
    "source": "Made up.",
    "kernel": "./manifest",
    "baseline": "opt3_llc3",
    "method": {"llvm": "17.0.6", "warmup_calls": 10, "timed_calls": 100},
    "devices": [{"profile": "raspberry-pi-5", "figures": {"opt3_llc3": {"ns": 1}}}],
}


def _winners(folder, tile):
    """Returns a winner with this tile for each benchmark that has a space, and for the layer."""
    ((_, layer),) = layer_kernels(load_network(str(folder / "network.onnx")))
    jobs = [
        {"kernel": "manifest", "dtype": "f32", "best": {"TILE": tile}},
        {"kernel": "manifest", "dtype": "f64", "best": {"TILE": tile}},
        {"kernel": "source", "best": {"TILE": tile}},
        {"kernel": "prebuilt", "best": {"TILE": tile}},
        {"kernel": layer.name, "dtype": "f32", "best": {"TILE_H": 1, "TILE_W": tile - 1}},
    ]
    where = {"device": "near", "profile": "apple-m5"}
    return [where | job | {"threads": threads} for job in jobs for threads in (1, 2)]


def _files(prefix, version):
    """Returns the benchmarks' text files. Each version has other code, and the same job."""
    mark = f"volatile int version = {version};"
    return {
        f"{prefix}manifest/kernel.yaml": yaml.safe_dump(_TUNABLE | _KERNEL),
        f"{prefix}manifest/reference.py": 'def reference(a):\n    return {"c": 2 * a}\n',
        f"{prefix}manifest/twice.c": (
            f"void twice(T *a, T *c) {{ {mark} for (int i = 0; i < N; i++) c[i] = 2 * a[i]; }}\n"
        ),
        f"{prefix}bare.mlir": _MLIR.format(up=4.0 * version, down=0.5 / version),
        f"{prefix}source/program.yaml": yaml.safe_dump(_TUNABLE | {"source": "main.c"}),
        f"{prefix}source/main.c": f"int main(void) {{ {mark} return N * TILE == 0; }}\n",
        f"{prefix}prebuilt/program.yaml": yaml.safe_dump(_TUNABLE | _PREBUILT),
        f"{prefix}prebuilt/run.sh": f"#!/bin/sh\n# {version}\n",
        f"{prefix}prebuilt/mac.sh": f"#!/bin/sh\n# {version}\n",
    }


@dataclass
class Done(Outcome):
    """What a command printed, where it was to write, and what reached the devices."""

    form: Form | None = None
    out: Path | None = None
    devices: list = field(default_factory=list)
    timeouts_s: set = field(default_factory=set)
    series: list = field(default_factory=list)
    posts: list = field(default_factory=list)
    """What `{webhook}` received."""
    thresholds: set = field(default_factory=set)
    """Those by which reruns were judged."""

    def column(self, key, table="rows"):
        return {row[key] for row in self.json[table]}

    def values_of(self, param):
        return {row["params"].get(param) for row in self.rows}

    @property
    def contenders(self):
        return [contender for each in self.series for contender in each.contenders]

    @property
    def sent(self):
        """The hashes of the executables and other files that were measured."""
        paths = {p for each in self.contenders for p in (each.executable, *each.files.values())}
        return {hashlib.sha256(path.read_bytes()).digest() for path in paths}

    @property
    def written(self):
        """The hashes of the files in `out`."""
        paths = filter(Path.is_file, self.out.rglob("*"))
        return {hashlib.sha256(path.read_bytes()).digest() for path in paths}

    @property
    def budgets_s(self):
        return {each.sampling.budget_s for each in self.series}


@contextmanager
def _watching(done):
    """Notes in `done` what the devices are given, and changes none of it."""
    start, conduct, limits_of = Visit.__init__, Visit.conduct, Rules.limits

    def noted_start(visit, device, run_id, limits, listen):
        done.devices.append(device)
        done.timeouts_s.add(limits.timeout_s)
        start(visit, device, run_id, limits, listen)

    def noted_conduct(visit, jobs):
        done.series += [job for job in jobs if isinstance(job, Series)]
        conduct(visit, jobs)

    def noted_limits(rules, usual_timeout_s):
        done.thresholds.add(rules.threshold)
        return limits_of(rules, usual_timeout_s)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Visit, "__init__", noted_start)
        patch.setattr(Visit, "conduct", noted_conduct)
        patch.setattr(Rules, "limits", noted_limits)
        yield


class _Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.posts.append(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def new_project(folder):
    """Gives a project in this empty folder, with a webhook on loopback."""
    with HTTPServer(("127.0.0.1", 0), _Receiver) as server:
        server.posts, server.url = [], f"http://127.0.0.1:{server.server_port}/"
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield Project(folder, server)
        finally:
            server.shutdown()


class Project:
    """A git repository whose commits `v1`, `v2` and `later` differ in every benchmark's code."""

    def __init__(self, folder, webhook):
        self.folder, self._webhook = folder, webhook
        self._numbers, self._stored = count(), {}
        self.git("init", "--quiet")
        for tag, version in (("v1", 1), ("v2", 2), ("later", 4)):
            self._write_benchmarks(version)
            self.git("add", ".")
            self.git("commit", "--quiet", "--message", tag)
            self.git("tag", tag)
        self._write_benchmarks(2)
        local = {"transport": "local", "max_temp_c": MARK}
        inventory = {
            "devices": {"near": local, "this-machine": dict(local)},
            "variants": {"opt1": {"opt": "-O1"}},
        }
        (folder / "lab.yaml").write_text(yaml.safe_dump(inventory))
        for name, tile in (("tuned.yaml", 2), ("winners.yaml", 3)):
            (folder / name).write_text(yaml.safe_dump({"winners": _winners(folder, tile)}))
        (folder / "table.yaml").write_text(yaml.safe_dump(_PUBLISHED))
        np.savez(folder / "inputs.npz", x=INPUT)

    def git(self, *words):
        identity = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")
        command = ["git", *identity, "-c", "commit.gpgsign=false", *words]
        return subprocess.check_output(command, cwd=self.folder, text=True).strip()

    def _write_benchmarks(self, version):
        for prefix in ("", "twin_"):
            for name, text in _files(prefix, version).items():
                (self.folder / name).parent.mkdir(exist_ok=True)
                (self.folder / name).write_text(text)
            executable = self.folder / f"{prefix}executable"
            executable.write_bytes(Path(shutil.which("true")).read_bytes() + bytes([version]))
            executable.chmod(0o755)
            model = graph_model(_GRAPH, w=np.full((16, 3, 3, 3), version, "f4"))
            saved(model, self.folder, f"{prefix}network.onnx")

    @contextmanager
    def at_first_version(self):
        self._write_benchmarks(1)
        try:
            yield
        finally:
            self._write_benchmarks(2)

    def new_folder(self):
        folder = self.folder / "out" / str(next(self._numbers))
        folder.mkdir(parents=True)
        return folder

    def stored(self, form):
        """Returns a results folder with a small run of `v1`, then a wider one of `v2`."""
        if form not in self._stored:
            out = self.new_folder()
            words = "run --hosts lab.yaml -k {k} --variant {variant} --budget 0.001 --results {out}"
            with self.at_first_version():
                old = self.orch(f"{words} -d near", form, out)
            new = self.orch(words + " -k {twin} --variant {other}", form, out)
            assert (old.status, new.status) == (0, 0), old.stderr + new.stdout + new.stderr
            self._stored[form] = out
        return self._stored[form]

    def orch(self, words, form=FORMS[0], out=None):
        """Runs a command. `{out}` is a new folder, and `{stored}` a copy of `stored` in it."""
        out = out or self.new_folder()
        if "{stored}" in words and not (out / "stored").exists():
            shutil.copytree(self.stored(form), out / "stored")
        places = {"out": out, "stored": out / "stored", "webhook": self._webhook.url}
        arguments = [word.format(**form.words, **places) for word in shlex.split(words)]
        done, stdout, stderr = Done(0, "", "", form, out), io.StringIO(), io.StringIO()
        with (
            pytest.MonkeyPatch.context() as patch,
            redirect_stdout(stdout),
            redirect_stderr(stderr),
            _watching(done),
        ):
            patch.chdir(self.folder)
            try:
                ORCH.main(arguments, prog_name="orch")
            except SystemExit as stop:
                done.status = stop.code
            except OrchError as error:
                done.status = error.exit_status
                stderr.write(f"error: {error}\n")
        done.posts, self._webhook.posts = self._webhook.posts, []
        done.stdout, done.stderr = stdout.getvalue(), stderr.getvalue()
        return done

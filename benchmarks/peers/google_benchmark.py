"""The peer: a kernel's very object file, linked with Google Benchmark (libbenchmark-dev)."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from benchmarks.support.size import sized
from orchestrator.harness.data import data_path
from orchestrator.harness.link import HARNESS, compile_caller
from orchestrator.harness.signature import signature_header
from orchestrator.kinds.benchmark import Built
from orchestrator.schema.build import Target
from orchestrator.schema.layout import file_name
from orchestrator.toolchain.zig import compile_c

DEFAULTS = sized((), tiny=("--benchmark_min_time=0.001",))
"""The options of a run "with its own defaults", which takes most of a second."""
_DRIVER = Path(__file__).with_suffix(".cc")


def build_peer(built: Built, target: Target, folder: Path) -> Path:
    """Returns the executable, which is left in `folder` with its data files."""
    layout, convention = built.recipe.benchmark.layout, built.build.convention
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "signature.h").write_text(signature_header(layout, convention))
    for sha256 in layout.data:
        shutil.copy(data_path(sha256), folder / file_name(sha256))
    parts = [
        compile_c(HARNESS / f"{name}.c", target)
        for name in ("files", "buffers", "checking/check", "checking/registers", "results")
    ]
    objects = [
        *parts,
        compile_caller(convention, layout, target),
        compile_c(HARNESS / "align.c", target),
        built.stages[".o"],
    ]
    executable = folder / "peer"
    options = ["-O2", "-mf16c", "-w", f"-I{folder}", "-o", executable]
    subprocess.run(["g++", *options, _DRIVER, *objects, "-lbenchmark", "-pthread"], check=True)
    return executable


def run_peer(executable: Path, *options: str, core: int | None = None) -> list[float]:
    """Nanoseconds a call, for each repetition. With no options, the peer's defaults."""
    answer = subprocess.run(
        [executable, "--benchmark_format=json", *options],
        capture_output=True,
        check=True,
        preexec_fn=None if core is None else lambda: os.sched_setaffinity(0, {core}),
    )
    rows = json.loads(answer.stdout)["benchmarks"]
    return [row["real_time"] for row in rows if row["run_type"] == "iteration"]

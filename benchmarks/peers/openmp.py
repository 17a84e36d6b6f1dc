"""A plain OpenMP program: linked by gcc with the runtime that orch chose, and started by hand."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from orchestrator.kinds.benchmark import Built
from orchestrator.schema.layout import file_name

_SONAMES = {"libomp": "libomp.so", "libgomp": "libgomp.so.1"}


def link_plainly(inputs: Sequence[str | Path], like: Built, folder: Path) -> Path:
    """Returns an executable in `folder`, which runs on the same runtime as orch's build."""
    (library,) = like.build.libraries
    assert library.sha256
    runtime = folder / _SONAMES[library.name]
    shutil.copyfile(like.contender.files[file_name(library.sha256)], runtime)
    command = ["gcc", "-O2", *inputs, runtime, f"-Wl,-rpath,{folder}", "-o", folder / "peer"]
    subprocess.run(command, check=True)
    return folder / "peer"


def printed_ns(peer: Path, cores: tuple[int, ...]) -> float:
    """Runs it with a thread on each of the cores."""
    env = {"OMP_NUM_THREADS": str(len(cores)), "OMP_PROC_BIND": "true"}
    return float(
        subprocess.check_output(peer, env=env, preexec_fn=lambda: os.sched_setaffinity(0, cores))
    )

"""Builds a folder for any target, as `orch build` does, so that a test can start it itself."""

import subprocess
from tempfile import mkdtemp

from orchestrator.runner.plan import make_plan
from orchestrator.schema.request import Request
from orchestrator.toolchain.llvm import open_llvm
from tests.support.command import need_qemu
from tests.toolchain.samples import HOST

GCC = {"cc": {"aarch64-linux": "aarch64-linux-gnu-gcc", "x86_64-linux": "x86_64-linux-gnu-gcc"}}
MUSL = HOST.model_copy(update={"libc": "musl"})


def written_out(folder, target, variant="opt3_llc3", llvm=None):
    """Returns the executable, in a folder of its own, and the record of its build."""
    (benchmark,) = make_plan(Request(kernels=(str(folder),), variants=(variant,))).benchmarks
    built = benchmark.build(target, benchmark.variants[0], open_llvm(llvm))
    out = folder / mkdtemp(prefix="out", dir=folder.parent)
    return benchmark.write_out(built, out / variant), built.build


def started(executable, target, **env):
    """Runs it to its end with only these variables, under qemu if it is for another CPU."""
    launcher = () if target.arch == HOST.arch else need_qemu()
    command = [*launcher, executable]
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)

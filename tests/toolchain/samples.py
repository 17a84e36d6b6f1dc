"""Targets and small kernels for the toolchain's tests."""

import platform
import sys
import time

from orchestrator.schema.build import Target
from orchestrator.schema.kernel import Buffer, Kernel, Signature, Source
from orchestrator.schema.variant import STANDARD_VARIANTS

VARIANTS = {variant.name: variant for variant in STANDARD_VARIANTS}
PI = Target(os="linux", arch="aarch64", libc="glibc", cpus=("cortex-a76",), features=("+neon",))
MAC = Target(os="macos", arch="aarch64", cpus=("apple-m5", "apple-m2"), features=("+neon",))
X86 = Target(os="linux", arch="x86_64", libc="glibc", cpus=("haswell",))
HOST = Target(
    os="macos" if sys.platform == "darwin" else "linux",
    arch="x86_64" if platform.machine() == "x86_64" else "aarch64",
    libc=None if sys.platform == "darwin" else "glibc",
    cpus=("native", "generic"),
)
TARGETS = {"pi": PI, "mac": MAC, "x86": X86}


def kernel_from(path, text=None, roles=("in", "out"), **fields):
    """A kernel whose function is called `kernel`, and has one buffer for each role."""
    args = tuple(
        Buffer(name=f"x{i}", dtype="f32", shape=(16, 16), role=role) for i, role in enumerate(roles)
    )
    source = Source(
        language=str(path).rpartition(".")[2],
        path=str(path),
        text=path.read_text() if text is None else text,
    )
    return Kernel(
        name="kernel",
        origin=str(path),
        params={},
        dtype="f32",
        signature=Signature(function="kernel", args=args),
        source=source,
        c_source=source if source.language == "c" else None,
        **fields,
    )


def wait_until(condition):
    give_up = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < give_up, "waited a minute in vain"
        time.sleep(0.02)

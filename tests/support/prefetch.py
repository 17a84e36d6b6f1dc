"""Fetches the tools that the tests need, with progress, before any test's deadline runs."""

import sys

from orchestrator.cli.console import say, watching
from orchestrator.devices.conductor.program import build_conductor
from orchestrator.devices.targets import target_for_profile
from orchestrator.schema.build import Target
from orchestrator.schema.errors import OrchError
from orchestrator.schema.events import Notice, Progress
from orchestrator.system.operation import workers
from orchestrator.toolchain.llvm import DEFAULT_VERSION, open_llvms
from orchestrator.toolchain.runtime import omp
from tests.support.emulator import why_no_qemu
from tests.support.ssh.sshd import openssh

CROSS_TARGETS = (
    Target(os="linux", arch="aarch64", libc="glibc"),
    Target(os="linux", arch="aarch64", libc="musl"),
    Target(os="macos", arch="aarch64"),
)


def download(listen):
    for llvm in open_llvms(["17.0.6", "21"], listen):
        llvm.tool("mlir-opt")
    openssh(listen)
    fetch_openmp(listen)
    if cause := why_no_qemu(listen):
        listen(Notice(f"The tests that need qemu will skip: {cause}"))


def fetch_openmp(listen):
    listen(Progress("libomp", "downloading"))
    omp.fetched_libomp(target_for_profile(None)[0], DEFAULT_VERSION)


def build_c_libraries(listen):
    """zig builds a target's C library when it first links for it."""
    own = target_for_profile(None)[0]
    static = [own.model_copy(update={"libc": "musl"})] if own.os == "linux" else []
    for target in (own, *static, *CROSS_TARGETS):
        listen(Progress("zig", f"linking for {target.arch} {target.libc or target.os}"))
        build_conductor(target)


def main():
    with watching() as listen, workers(2) as pool:
        for job in [pool.submit(download, listen), pool.submit(build_c_libraries, listen)]:
            job.result()


if __name__ == "__main__":
    try:
        main()
    except OrchError as error:
        say(f"error: {error}")
        sys.exit(1)

"""Running AArch64 Linux executables on the controller, under qemu."""

import sys
from pathlib import Path

from orchestrator.schema.build import Target
from orchestrator.schema.errors import BuildError, ToolchainError
from orchestrator.schema.events import Listener, ignore
from orchestrator.toolchain.cache import digest
from orchestrator.toolchain.conda import prefixes as conda
from orchestrator.toolchain.stages import ask
from orchestrator.toolchain.zig import build_program

# The plugin's interface changes with qemu's version, and the instructions of malloc with glibc's.
PACKAGES = ("qemu-execve-aarch64 10.2.*", "sysroot_linux-aarch64 2.34.*")
_PLUGIN = Path(__file__).parent / "plugin" / "count.c"
# Each changes what glibc executes, and so would tie a count to the shell that it was made from.
_LIBC_SETTINGS = (
    "GLIBC_TUNABLES", "LD_BIND_NOT", "LD_BIND_NOW", "LD_HWCAP_MASK", "MALLOC_ARENA_MAX",
    "MALLOC_ARENA_TEST", "MALLOC_CHECK_", "MALLOC_MMAP_MAX_", "MALLOC_MMAP_THRESHOLD_",
    "MALLOC_PERTURB_", "MALLOC_TOP_PAD_", "MALLOC_TRIM_THRESHOLD_",
)  # fmt: skip


def qemu_launcher(cpu: str | None, listen: Listener = ignore) -> tuple[str, ...]:
    """The words to put before an executable. For a CPU it lacks, qemu offers every feature."""
    if sys.platform != "linux":
        raise ToolchainError(
            "qemu runs Linux programs only on Linux. Use a real device, or a Linux controller."
        )
    prefix = conda.install("qemu", PACKAGES, listen)
    qemu = prefix / "bin" / "qemu-execve-aarch64"
    try:
        models = ask(qemu, ["-cpu", "help"], digest(qemu), statuses=(0, 1)).split()
    except (BuildError, OSError) as error:
        raise ToolchainError(
            f"qemu does not run: {error}. Delete {prefix} to download anew."
        ) from error
    model = cpu if cpu and cpu in models else "max"
    return (str(qemu), "-cpu", model, "-L", str(prefix / "aarch64-conda-linux-gnu" / "sysroot"))


def counting_options(controller: Target) -> tuple[str, ...]:
    """After `qemu_launcher`'s words, these have the harness report a call's exact instructions."""
    # qemu is linked with glibc, whatever else the controller has.
    host = Target(os="linux", arch=controller.arch, libc="glibc")
    plugin = build_program([_PLUGIN], host, flags=["-std=c23", "-shared"])
    return ("-plugin", f"file={str(plugin).replace(',', ',,')}", "-U", ",".join(_LIBC_SETTINGS))

"""Running AArch64 Linux executables on the controller, under qemu."""

import sys

from orchestrator.schema.errors import BuildError, ToolchainError
from orchestrator.schema.events import Listener, ignore
from orchestrator.toolchain.cache import digest
from orchestrator.toolchain.conda import prefixes as conda
from orchestrator.toolchain.stages import ask

PACKAGES = ("qemu-execve-aarch64", "sysroot_linux-aarch64")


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

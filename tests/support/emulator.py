"""Whether this machine has user-mode qemu. A Mac has none, and not every Linux can fetch it."""

from functools import cache

from orchestrator.schema.errors import ToolchainError
from orchestrator.schema.events import ignore
from orchestrator.toolchain.emulator import qemu_launcher


@cache
def why_no_qemu(listen=ignore):
    """None once it is installed."""
    try:
        qemu_launcher(None, listen)
    except ToolchainError as error:
        return str(error)
    return None

"""The program that measures a device's ceilings. It does not depend on the user's LLVM."""

from pathlib import Path

from orchestrator.schema.build import Target
from orchestrator.system.operation import once_an_operation
from orchestrator.toolchain.harness.link import HARNESS
from orchestrator.toolchain.zig import build_program

SOURCES = Path(__file__).with_name("c")


@once_an_operation
def build_probes(target: Target) -> Path:
    """One executable suits every CPU of a target: it asks for the extensions when it starts."""
    sources = [SOURCES / name for name in ("main.c", "team.c", f"{target.arch}.c")]
    return build_program(sources, target, flags=["-pthread", f"-I{HARNESS}"])

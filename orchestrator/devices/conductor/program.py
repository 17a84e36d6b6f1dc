"""Builds the conductor, whose source is in c/."""

from pathlib import Path

from orchestrator.schema.build import Target
from orchestrator.toolchain.harness.link import HARNESS
from orchestrator.toolchain.zig import build_program

_CONDUCTOR = Path(__file__).parent / "c"


def build_conductor(target: Target) -> Path:
    return build_program(sorted(_CONDUCTOR.glob("*.c")), target, flags=[f"-I{HARNESS}"])

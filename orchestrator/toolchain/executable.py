"""The programs that run on a device: each kernel linked with the harness, and the conductor."""

from pathlib import Path

from orchestrator.schema.build import Convention, Target
from orchestrator.schema.layout import Layout
from orchestrator.toolchain.signature import signature_header
from orchestrator.toolchain.zig import build_program, compile_c

_HARNESS = Path(__file__).parent / "harness"
_CONDUCTOR = Path(__file__).parent / "conductor"


def link_kernel(
    kernel_object: Path, convention: Convention, layout: Layout, target: Target
) -> Path:
    """The executable reads the layout's data files from its own folder."""
    caller = compile_caller(convention, layout, target)
    return build_program(
        [_HARNESS / "main.c", *harness_parts(), caller, *aligned(kernel_object)], target
    )


def compile_caller(convention: Convention, layout: Layout, target: Target) -> Path:
    headers = {"signature.h": signature_header(layout, convention)}
    return compile_c(_HARNESS / "call.c", target, headers=headers)


def harness_parts() -> list[Path]:
    names = ("files.c", "buffers.c", "check.c", "counters.c", "timing.c")
    return [_HARNESS / name for name in names]


def aligned(kernel_object: Path) -> list[Path]:
    return [_HARNESS / "align.c", kernel_object]


def build_conductor(target: Target) -> Path:
    return build_program(sorted(_CONDUCTOR.glob("*.c")), target)

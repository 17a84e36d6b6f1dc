"""Links a kernel with the harness, whose source is in c/."""

from pathlib import Path

from orchestrator.harness.signature import signature_header
from orchestrator.schema.build import Build, Convention, Target
from orchestrator.schema.layout import Layout
from orchestrator.system.operation import once_an_operation
from orchestrator.toolchain.runtime.libraries import Supplied, link_with
from orchestrator.toolchain.zig import compile_c

HARNESS = Path(__file__).parent / "c"
_PARTS = (
    "main.c",
    "files.c",
    "buffers.c",
    "checking/check.c",
    "checking/guards.c",
    "checking/oracle.c",
    "checking/registers.c",
    "results.c",
    "counters.c",
    "gauge.c",
    "timing.c",
    "align.c",
)


def link_kernel(
    kernel_object: Path, build: Build, layout: Layout, target: Target, supplied: Supplied
) -> Path:
    """Returns the kernel's executable.

    It reads the layout's data files, and the supplied ones, from its own folder.
    """
    caller = compile_caller(build.convention, layout, target)
    *parts, alignment = _harness_objects(target)
    return link_with(supplied, [*parts, caller, alignment, kernel_object], target, build.link_flags)


def compile_caller(convention: Convention, layout: Layout, target: Target) -> Path:
    """Compiles c/call.c, the one part of the harness that depends on the kernel."""
    headers = {"signature.h": signature_header(layout, convention)}
    return compile_c(HARNESS / "call.c", target, headers=headers)


@once_an_operation
def _harness_objects(target: Target) -> list[Path]:
    return [compile_c(HARNESS / name, target) for name in _PARTS]

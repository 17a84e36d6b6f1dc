"""What the compiler made of one variant: its loops, where each came from, and why it is so."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from orchestrator.explain.cycles import estimate_cycles
from orchestrator.explain.models import Code, CycleEstimate, Loop
from orchestrator.explain.reasons import reasons_for
from orchestrator.explain.trace import Setup, origins_of
from orchestrator.machine_code.models import HotLoop
from orchestrator.machine_code.reading import all_loops, significant_loops
from orchestrator.schema.base import grouped
from orchestrator.schema.build import Build, Target
from orchestrator.schema.errors import BuildError
from orchestrator.schema.kernel import Kernel
from orchestrator.schema.variant import Variant
from orchestrator.toolchain.compile.overlap import checks_overlap
from orchestrator.toolchain.compile.steps import read_text
from orchestrator.toolchain.llvm import Llvm


def explain_build(llvm: Llvm, kernel: Kernel, variant: Variant, target: Target) -> Code:
    compiled = Setup(llvm, kernel, variant, target).compile()
    setup = Setup(llvm, kernel.way_of(variant), variant, target)
    code = explain_object(llvm, kernel, compiled.object, compiled.build)
    if not (code.loops and compiled.ir):
        return code
    found = all_loops(compiled.object, compiled.build, kernel.signature)
    origins = {
        (loop.function, loop.places): origin
        for loop, origin in zip(found, origins_of(setup, found), strict=True)
    }
    is_linked_late = "llvm-lto2" in compiled.build.flags
    loops, notes = [], list(code.notes)

    def likeness(each: Loop) -> object:
        key = each.code.function, each.code.places
        return origins[key].start or key, each.code.depth, each.code.lanes, each.code.elements

    for each in _ranked([_merged(copies) for copies in grouped(code.loops, likeness).values()]):
        origin = replace(origins[each.code.function, each.code.places], loop=each.code)
        guarded: bool | None = False
        if each.code.vectorized:
            ir = read_text(compiled.ir)
            function = each.code.function
            guarded = None if is_linked_late else checks_overlap(ir, function, origin.ir_blocks)
        reasons = reasons_for(setup, compiled.build, origin, each.estimate)
        known = {"file": origin.file, "line": origin.line, "overlap_check": guarded}
        loops.append(each.model_copy(update={**known, "reasons": reasons}))
    if any(each.overlap_check for each in loops) and kernel.signature.shares_memory:
        notes.append(
            "This kernel's buffers share memory. Where the overlap check finds that unsafe, "
            "the scalar fallback runs, and not the vector loop shown."
        )
    return Code(build=code.build, loops=tuple(loops), notes=tuple(notes))


def explain_object(llvm: Llvm | None, kernel: Kernel, kernel_object: Path, build: Build) -> Code:
    """As much as can be said without building it again. `llvm` serves for the cycle estimate."""
    notes = list(build.notes)
    found = all_loops(kernel_object, build, kernel.signature)
    chosen = significant_loops(found)
    loops = _ranked(
        [Loop(code=each, estimate=_estimate(llvm, each, build, notes)) for each in chosen]
    )
    if not loops:
        notes.append("The code has no loop and no arithmetic of its own.")
    elif build.vectorized and not any(loop.has_simd for loop in chosen):
        notes.append("There is SIMD arithmetic in the code, but not in its hot loop.")
    if undecoded := sum(loop.undecoded for loop in chosen):
        notes.append(f"{undecoded} of the instructions could not be decoded, and are not counted.")
    return Code(build=build, loops=tuple(loops), notes=tuple(dict.fromkeys(notes)))


def _ranked(loops: Sequence[Loop]) -> list[Loop]:
    is_known = all(each.estimate and each.code.iterations for each in loops)
    total = sum(each.cost for each in loops)
    return [
        each.model_copy(update={"share": each.cost / total if is_known else None})
        for each in sorted(loops, key=lambda each: -each.cost)
    ]


def _merged(copies: Sequence[Loop]) -> Loop:
    counts = [each.code.iterations for each in copies]
    iterations = None if None in counts else sum(filter(None, counts))
    totals = {"iterations": iterations, "weight": sum(each.code.weight for each in copies)}
    code = copies[0].code.model_copy(update=totals)
    return copies[0].model_copy(update={"code": code, "copies": len(copies)})


def _estimate(
    llvm: Llvm | None, loop: HotLoop, build: Build, notes: list[str]
) -> CycleEstimate | None:
    try:
        return estimate_cycles(llvm, loop, build) if llvm else None
    except BuildError as error:
        notes.append(f"No cycle estimate: {str(error).splitlines()[0]}")
        return None

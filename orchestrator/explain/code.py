"""What the compiler made of one variant, why, and llvm-mca's estimate of its cycles."""

import re

from orchestrator.explain.models import Code, CycleEstimate, Reason
from orchestrator.explain.remarks import IN_ORDER, reasons_for_scalar
from orchestrator.schema.build import Build, Target
from orchestrator.schema.errors import BuildError
from orchestrator.schema.kernel import Kernel, Source
from orchestrator.schema.variant import Variant
from orchestrator.toolchain.code.loops import HotLoop, hot_loop
from orchestrator.toolchain.code.overlap import checks_overlap
from orchestrator.toolchain.compile.kernel import compile_kernel
from orchestrator.toolchain.compile.steps import Steps, read_text
from orchestrator.toolchain.llvm import Llvm


def explain_build(llvm: Llvm, kernel: Kernel, variant: Variant, target: Target) -> Code:
    compiled = compile_kernel(llvm, kernel, variant, target)
    code = explain_assembly(llvm, kernel, read_text(compiled.assembly), compiled.build)
    loop, notes = code.loop, list(code.notes)
    if loop is None:
        return code
    reasons: tuple[Reason, ...] = ()
    guarded = loop.vectorized and checks_overlap(read_text(compiled.ir), loop)
    if guarded and any(b.alias and b.role != "result" for b in kernel.signature.buffers):
        notes.append(
            "This kernel's buffers share memory. Where the overlap check finds that unsafe, "
            "the scalar fallback runs, and not the vector loop shown."
        )
    if loop.ordered_reduction:
        reasons = (IN_ORDER,)
    elif not loop.vectorized:
        reasons = reasons_for_scalar(llvm, kernel, variant, target, compiled.build, loop.function)
        if sum(reason.llvm_says is not None for reason in reasons) > 1:
            notes.append("LLVM's remarks may concern other loops of the function as well.")
    update = {"overlap_check": guarded, "reasons": reasons, "notes": tuple(notes)}
    return code.model_copy(update=update)


def explain_assembly(llvm: Llvm | None, kernel: Kernel, assembly: str, build: Build) -> Code:
    """As much as can be said without the IR. `llvm` serves for the cycle estimate."""
    loop = hot_loop(assembly, build.triple, kernel.signature.function)
    notes, estimate = list(build.notes), None
    if loop is None:
        notes.append("The code has no loop and no arithmetic of its own.")
    elif build.vectorized and not loop.vectorized:
        notes.append("There is SIMD arithmetic in the code, but not in its hot loop.")
    if loop and llvm:
        try:
            estimate = estimate_cycles(llvm, loop, build)
        except BuildError as error:
            notes.append(f"No cycle estimate: {str(error).splitlines()[0]}")
    return Code(build=build, loop=loop, estimate=estimate, notes=tuple(notes))


# LLVM schedules these as a Cortex-A57, with half their vector units. The N1 is the A76's sibling.
_BETTER_MODELS = {"cortex-a76": "neoverse-n1", "cortex-a76ae": "neoverse-n1"}
_INSTRUCTIONS_TO_SIMULATE = 20_000


def estimate_cycles(llvm: Llvm, loop: HotLoop, build: Build) -> CycleEstimate:
    """Raises BuildError where there can be no estimate."""
    # As around a loop, so around unrolled code: allocating the result is no part of it.
    left_out = () if loop.depth else ("malloc", "free")
    if calls := [name for name in loop.calls if name not in left_out]:
        raise BuildError(f"the code calls {', '.join(calls)}, whose cost is unknown.")
    lines = [line for line in loop.lines if not re.search(r" _?(malloc|free)(@PLT)?$", line)]
    instructions = loop.instructions - (len(loop.lines) - len(lines))
    model = _BETTER_MODELS.get(build.cpu, build.cpu)
    iterations = max(1, min(1000, _INSTRUCTIONS_TO_SIMULATE // instructions))
    features = [flag for flag in build.flags.get("llc", ()) if flag.startswith("-mattr=")]
    flags = [f"-mtriple={build.triple}", f"-mcpu={model}", *features, f"-iterations={iterations}"]
    flags += ["-all-views=false", "-summary-view"]
    steps = Steps(llvm, Source(language="ll", path="loop.s", text=""))
    summary = steps.run("llvm-mca", flags, {"loop.s": "\n".join([*lines, ""])}, "summary.txt")
    # It skips an instruction that it cannot parse, and still succeeds.
    totals = dict(re.findall(r"^(Instructions|Total Cycles): +(\d+)", read_text(summary), re.M))
    if int(totals.get("Instructions", 0)) != iterations * instructions:
        raise BuildError(f"llvm-mca's {model} model lacks some of the loop's instructions.")
    cycles = int(totals["Total Cycles"]) / iterations
    return CycleEstimate(
        cycles_per_iteration=cycles, cycles_per_element=cycles / loop.elements, model=model
    )

"""What the compiler made of one variant, and why."""

from orchestrator.explain.mca import estimate_cycles
from orchestrator.explain.models import Code, Reason
from orchestrator.explain.remarks import IN_ORDER, reasons_for_scalar
from orchestrator.schema.build import Build, Target
from orchestrator.schema.errors import BuildError
from orchestrator.schema.kernel import Kernel
from orchestrator.schema.variant import Variant
from orchestrator.toolchain.code.loops import hot_loop
from orchestrator.toolchain.code.overlap import checks_overlap
from orchestrator.toolchain.compile.kernel import compile_kernel
from orchestrator.toolchain.compile.steps import read_text
from orchestrator.toolchain.llvm import Llvm


def explain_build(llvm: Llvm, kernel: Kernel, variant: Variant, target: Target) -> Code:
    compiled = compile_kernel(llvm, kernel, variant, target)
    code = explain_assembly(llvm, kernel, read_text(compiled.assembly), compiled.build)
    loop, notes = code.loop, list(code.notes)
    if loop is None:
        return code
    reasons: tuple[Reason, ...] = ()
    guarded = loop.vectorized and checks_overlap(read_text(compiled.ir), loop)
    if guarded and any(buffer.alias for buffer in kernel.signature.buffers):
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

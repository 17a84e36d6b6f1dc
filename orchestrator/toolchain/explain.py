"""What the compiler made of one variant, and why."""

import re

from orchestrator.errors import BuildError
from orchestrator.schema.build import Build, Target
from orchestrator.schema.explanation import Code, HotLoop, Reason
from orchestrator.schema.kernel import Kernel
from orchestrator.schema.variant import Variant
from orchestrator.toolchain.compile import compile_kernel
from orchestrator.toolchain.llvm import Llvm
from orchestrator.toolchain.loops import hot_loop
from orchestrator.toolchain.mca import estimate_cycles
from orchestrator.toolchain.remarks import IN_ORDER, reasons_for_scalar
from orchestrator.toolchain.steps import read_text

# The block's name is lost when it is merged into another, but its values keep theirs.
_OVERLAP_CHECK = re.compile(r"^vector\.memcheck|%(found\.conflict|diff\.check)", re.MULTILINE)


def explain_build(llvm: Llvm, kernel: Kernel, variant: Variant, target: Target) -> Code:
    compiled = compile_kernel(llvm, kernel, variant, target)
    code = explain_assembly(llvm, kernel, read_text(compiled.assembly), compiled.build)
    loop, notes = code.loop, list(code.notes)
    if loop is None:
        return code
    reasons: tuple[Reason, ...] = ()
    guarded = loop.vectorized and _checks_overlap(read_text(compiled.ir), loop)
    if guarded and any(buffer.alias for buffer in kernel.signature.buffers):
        notes.append(
            "This kernel's buffers share memory. Where the overlap check finds that unsafe, "
            "the scalar fallback runs, and not the vector loop shown."
        )
    if loop.ordered_reduction:
        reasons = (IN_ORDER,)
    elif not loop.vectorized:
        reasons = reasons_for_scalar(llvm, kernel, variant, target, compiled.build)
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


def _checks_overlap(ir: str, loop: HotLoop) -> bool:
    name = re.escape(loop.function)
    body = re.search(rf'^define [^@]*@"?{name}"?\(.*?^}}', ir, re.MULTILINE | re.DOTALL)
    return bool(_OVERLAP_CHECK.search(body[0] if body else ir))

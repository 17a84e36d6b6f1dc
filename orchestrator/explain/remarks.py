"""Why a loop stayed scalar: the variant's flags, or the vectoriser's own remarks in plain words."""

import re
from collections.abc import Iterator, Sequence

from orchestrator.explain.models import Reason
from orchestrator.schema.build import Build, Target
from orchestrator.schema.kernel import Kernel
from orchestrator.schema.variant import Variant
from orchestrator.toolchain.code.assembly import is_arm
from orchestrator.toolchain.compile.kernel import compile_kernel
from orchestrator.toolchain.compile.steps import read_text
from orchestrator.toolchain.llvm import Llvm

_FILE = "remarks.yaml"
_REASSOCIATE = (
    "Allow reordering: `#pragma clang fp reassociate(on)` in C, `fastmath<reassoc>` in MLIR. "
    "The last bits of the result will change."
)
IN_ORDER = Reason(
    text="The lanes are added to the sum one at a time, to keep the order of rounding. "
    "That chain of additions sets the pace, so SIMD gains little.",
    advice=_REASSOCIATE,
)
_NO_REMARK = Reason(
    text="The vectoriser left no remark against this code. It looks only at innermost loops, "
    "and short ones are unrolled before it runs.",
    advice="Make a long loop with independent iterations innermost.",
)
_VECTORS_UNUSED = Reason(
    text="LLVM vectorised a loop, but the hot one has no SIMD arithmetic. Either it only moves "
    "data, and its elements are then whole registers, or the CPU has no vector form of its work."
)
# What LLVM says, what it means, and what to try. The first match counts.
_MEANINGS = (
    (
        "reorder floating-point",
        "Adding in lanes would change the order, and so the rounding, of a floating-point sum.",
        _REASSOCIATE,
    ),
    (
        "loop invariant address",
        "Every iteration stores to one address, which an input might overlap.",
        "Keep the sum in a local variable, or make a loop that walks along the output innermost.",
    ),
    (
        "unsafe dependent memory",
        "An iteration may read or overwrite memory that an earlier one wrote.",
        "If it does, reorder the loops or change the algorithm so that the innermost iterations "
        "are independent. If it does not, mark the pointers `restrict` or `noalias`.",
    ),
    (
        "could not be identified as reduction|[Uu]nidentified PHI|recurrence",
        "Each iteration needs a value from the one before, which LLVM cannot split into lanes.",
        "Make a loop with independent iterations innermost. A running sum needs another "
        "algorithm, such as a scan in blocks; a plain sum needs a local variable.",
    ),
    (
        "runtime pointer checks needed",
        "The buffers might overlap, and the loop is too short, or too cold, to pay for a check.",
        "Make a longer loop innermost, or mark the pointers `restrict` in C or `noalias` in IR.",
    ),
    (
        "array bounds|reorder memory|runtime (pointer )?check|memory checks",
        "The buffers might overlap, and LLVM cannot test that cheaply at run time.",
        "Mark the pointers `restrict` in C or `noalias` in IR, and avoid indirect indices.",
    ),
    (
        "call instruction|library call",
        "The loop calls a function that has no vector form.",
        "Inline it, or use a polynomial. For sqrt and the like in C, add -fno-math-errno.",
    ),
    (
        "number of loop iterations|early exit|uncountable",
        "The number of iterations is not known when the loop begins.",
        "Remove the early exit, and keep the bound in a local variable.",
    ),
    (
        "control flow|switch",
        "The loop branches in a way that cannot become a choice between lanes.",
        "Compute both sides and select one, or move the test out of the loop.",
    ),
    (
        "optimizing for size|-Os",
        "Vector code would be larger, and this build optimises for size.",
        "Use -O2 or -O3.",
    ),
    (
        "vectorization is not beneficial",
        "LLVM's cost model expects no gain, as with strided accesses or a type the CPU lacks.",
        "Make the innermost loop walk through memory in order, or test the model with a variant "
        "that gives opt -force-vector-width=4.",
    ),
    (
        "explicitly disabled",
        "A pragma or loop metadata forbids vectorising.",
        "Remove it from the source.",
    ),
)


def reasons_for_scalar(
    llvm: Llvm, kernel: Kernel, variant: Variant, target: Target, build: Build, function: str
) -> tuple[Reason, ...]:
    if reason := _reason_in_flags(build):
        return (reason,)
    if variant.clang is None:
        update = {
            "opt": (
                *variant.opt,
                f"-pass-remarks-output={_FILE}",
                "-pass-remarks-filter=loop-vectorize",
            )
        }
    else:
        asking = (
            f"-foptimization-record-file={_FILE}",
            "-foptimization-record-passes=loop-vectorize",
        )
        update = {"clang": (*variant.clang, *asking)}
    record = compile_kernel(llvm, kernel, variant.model_copy(update=update), target).ir.with_name(
        _FILE
    )
    text = read_text(record) if record.exists() else ""
    found = {reason.text: reason for reason in map(_in_plain_words, _remarks(text, function))}
    # LLVM follows a precise remark with a vague one about the same instruction.
    precise = tuple(reason for reason in found.values() if reason.advice)
    return (
        precise or tuple(found.values()) or (_VECTORS_UNUSED if "!Passed" in text else _NO_REMARK,)
    )


def _reason_in_flags(build: Build) -> Reason | None:
    tool = "opt" if "opt" in build.flags else "clang"
    flags = build.flags[tool]
    level = _last(r"-O(\w+)", flags) or "0"
    simd = "neon" if is_arm(build.triple) else "sse2?"
    no_simd = rf"(--?mattr=.*-{simd}(?:,.*)?|.*\+nosimd.*|-mno-{simd}|-mgeneral-regs-only)"
    if off := _last(no_simd, (*flags, *build.flags.get("llc", ()))):
        return Reason(text=f"SIMD is switched off for the target, by {off}.")
    if off := _last(r"(--?vectorize-loops=(?:false|0)|-fno-(?:tree-)?vectorize)", flags):
        return Reason(text=f"The loop vectoriser is switched off, by {off}.")
    if level in ("0", "1") and not _last("(--?passes=.*|@.*)", flags):
        aside = (
            " llc only maps vectors that it is given to SIMD instructions." if tool == "opt" else ""
        )
        return Reason(
            text=f"{tool} does not vectorise at -O{level}.{aside}",
            advice=f"Give {tool} -O2 or -O3.",
        )
    return None


def _last(pattern: str, flags: Sequence[str]) -> str | None:
    return next(
        (found[1] for flag in reversed(flags) if (found := re.fullmatch(pattern, flag))), None
    )


def _remarks(record: str, function: str) -> Iterator[str]:
    """The text of each remark against vectorising, from LLVM's line-by-line YAML."""
    for entry in record.split("--- !")[1:]:
        if not re.search(rf"^Function: +'?{re.escape(function)}'?$", entry, re.MULTILINE):
            continue
        parts = re.findall(r"^  - \w+: +(.*)$", entry, re.MULTILINE)
        words = "".join(re.sub(r"^(['\"])(.*)\1$", r"\2", part) for part in parts)
        text = " ".join(words.replace("''", "'").replace("\\n", " ").split())
        says_nothing = re.fullmatch(r"loop not vectorized( \(.*\))?|.*interleaving is.*", text)
        if text and not entry.startswith("Passed") and not says_nothing:
            yield re.sub(
                r"Use #pragma.*?separate loop ?", "", text.removeprefix("loop not vectorized: ")
            ).strip()


def _in_plain_words(remark: str) -> Reason:
    for pattern, text, advice in _MEANINGS:
        if re.search(pattern, remark):
            return Reason(text=text, advice=advice, llvm_says=remark)
    return Reason(
        text="The loop holds something that the vectoriser cannot handle.", llvm_says=remark
    )

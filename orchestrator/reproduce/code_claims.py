"""The claims about generated code, checked on what the compiler makes for each ARM target."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from orchestrator.reproduce.claims import evidence_of
from orchestrator.reproduce.load import bundled_kernel
from orchestrator.reproduce.measure import published_target
from orchestrator.reproduce.models import Evidence
from orchestrator.reproduce.published import Check, Column
from orchestrator.schema.errors import BuildError
from orchestrator.schema.kernel import Kernel
from orchestrator.schema.variant import STANDARD_VARIANTS
from orchestrator.toolchain.code.loops import HotLoop, hot_loop
from orchestrator.toolchain.code.overlap import checks_overlap
from orchestrator.toolchain.compile.kernel import compile_kernel
from orchestrator.toolchain.compile.steps import read_text
from orchestrator.toolchain.llvm import Llvm

_VARIANTS = {variant.name: variant for variant in STANDARD_VARIANTS}
_OPT_BY_LLC = ("opt0_llc0", "opt0_llc3", "opt3_llc0", "opt3_llc3")
# Apple's syntax puts the arrangement on the mnemonic.
_VECTOR_ADD = re.compile(r"\s*fadd(\.4s\s|\s+v\d+\.4s)")
_PAIR_LOAD = re.compile(r"\s*ldp\s+q")

Parts = dict[str, bool]


@dataclass(frozen=True)
class _Code:
    ir: str
    loop: HotLoop
    has_neon: bool
    guarded: bool

    @property
    def kind(self) -> str:
        if not self.loop.vectorized:
            return "scalar"
        return "vectorised " + ("behind an overlap check" if self.guarded else "with no check")


@dataclass(frozen=True)
class Bench:
    """Builds a table's kernel, and the bundled controls, as the publication would have."""

    llvm: Llvm
    column: Column
    kernel: Kernel
    control: Callable[[str], Kernel] = bundled_kernel

    def code(self, name: str = "opt3_llc3", control: str | None = None) -> _Code:
        kernel, variant = self.control(control) if control else self.kernel, _VARIANTS[name]
        target = published_target(self.column.profile.target, variant, self.column.cpu)
        compiled = compile_kernel(self.llvm, kernel, variant, target)
        ir, assembly = read_text(compiled.ir), read_text(compiled.assembly)
        loop = hot_loop(assembly, compiled.build.triple, kernel.signature.function)
        if loop is None:
            raise BuildError(f"{kernel.name} has no loop in {name}.")
        guarded = loop.vectorized and checks_overlap(ir, loop)
        return _Code(ir, loop, compiled.build.vectorized, guarded)


def check_code(check: Check, bench: Bench) -> Evidence:
    where = bench.column.profile.title
    if bench.column.profile.target.arch != "aarch64":
        return Evidence(where=where, verdict="not testable here", text="it is no ARM target.")
    try:
        return evidence_of(where, CODE_CHECKS[check](bench))
    except BuildError as error:
        return Evidence(where=where, verdict="not testable here", text=str(error))


def _neon_from_opt(bench: Bench) -> Parts:
    codes = {name: bench.code(name) for name in _OPT_BY_LLC}
    optimised = [name for name in codes if "-O3" in _VARIANTS[name].opt]
    neon = [name for name, code in codes.items() if code.has_neon]
    vectors = [name for name, code in codes.items() if "<4 x float>" in code.ir]
    return {
        f"of the four builds, NEON arithmetic is in {_listed(neon)}": neon == optimised,
        f"llc is given <4 x float> in {_listed(vectors)}": vectors == optimised,
    }


def _eight_an_iteration(bench: Bench) -> Parts:
    loop, baseline = bench.code().loop, bench.code("opt0_llc0").loop
    loads = sum(bool(_PAIR_LOAD.match(line)) for line in loop.lines)
    adds = sum(bool(_VECTOR_ADD.match(line)) for line in loop.lines)
    return {
        f"{loop.lanes} lanes × {loop.unroll} = {loop.elements} elements an iteration": (
            (loop.lanes, loop.unroll) == (4, 2)
        ),
        f"{loads} ldp q and {adds} fadd .4s": loads > 0 and adds == 2,
        f"opt0_llc0 handles {baseline.elements}": baseline.elements == 1,
    }


def _overlap_check(bench: Bench) -> Parts:
    code, odd = bench.code(), bench.code(control="vec_add_remainder")
    fallback = code.guarded and bool(re.search(r"= fadd (\w+ )*float ", code.ir))
    return {
        f"the loop is {code.kind}": code.guarded,
        f"it has {'a' if fallback else 'no'} scalar fallback": fallback,
        f"it leaves {_remainder(code)}": code.loop.remainder == "none",
        f"vec_add_remainder leaves {_remainder(odd)}": odd.loop.remainder != "none",
    }


def _three_conditions(bench: Bench) -> Parts:
    """Each control takes one condition away from the first."""
    free, dependent, aliased, no_simd = (
        bench.code(control=name)
        for name in ("vec_add_noalias", "prefix_sum", "vec_add_overlap", "vec_add_nosimd")
    )
    return {
        f"with all three, vec_add_noalias is {free.kind}": free.loop.vectorized
        and not free.guarded,
        f"prefix_sum is {dependent.kind}": not dependent.loop.vectorized,
        f"vec_add_overlap is {aliased.kind}": aliased.guarded or not aliased.loop.vectorized,
        f"vec_add_nosimd is {no_simd.kind}": not no_simd.loop.vectorized,
    }


def _listed(names: list[str]) -> str:
    return " and ".join(names) or "none"


def _remainder(code: _Code) -> str:
    return "no remainder" if code.loop.remainder == "none" else "a remainder"


CODE_CHECKS: dict[Check, Callable[[Bench], Parts]] = {
    "neon-from-opt": _neon_from_opt,
    "eight-an-iteration": _eight_an_iteration,
    "overlap-check": _overlap_check,
    "three-conditions": _three_conditions,
}

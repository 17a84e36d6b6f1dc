"""One kernel, one variant, one target: from source to an object file."""

import hashlib
import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from orchestrator.schema.build import Build, Target
from orchestrator.schema.errors import BuildError, UnsupportedBuildError
from orchestrator.schema.kernel import Kernel, Source
from orchestrator.schema.variant import Variant
from orchestrator.toolchain.cache import digest, hash_of
from orchestrator.toolchain.code.reading import entry_of, is_vectorized
from orchestrator.toolchain.compile import llvm_ir
from orchestrator.toolchain.compile import lowering as mlir
from orchestrator.toolchain.compile.clang import FRONT_END_ONLY, clang_flags, run_clang
from orchestrator.toolchain.compile.steps import SOURCE_STEM, Steps, read_text
from orchestrator.toolchain.cpus import known_cpus, triple_of, with_cpu
from orchestrator.toolchain.llvm import Llvm


@dataclass(frozen=True)
class Compiled:
    """Files in the cache, to be read and not changed."""

    object: Path
    assembly: Path
    ir: Path
    """As the back end got it: after opt, or after clang's optimiser."""
    build: Build


def compile_kernel(
    llvm: Llvm, kernel: Kernel, variant: Variant, target: Target, with_lines: bool = False
) -> Compiled:
    """Thread-safe, and cached step by step: variants that begin alike share their first steps."""
    target = _target_of(llvm, kernel, variant, target)
    steps = Steps(llvm, _source_of(kernel, variant), with_lines=with_lines)
    if variant.clang is None:
        ir = _optimise(steps, kernel, variant, target)
        flags = [*_target_flags(target), "-relocation-model=pic", *kernel.flags.llc, *variant.llc]
        steps.record("llc", flags)
    else:
        flags = clang_flags(kernel, target, variant.clang)
        steps.record("clang", flags)
        ir = run_clang(steps, kernel, target, flags, "kernel.ll")
    optimised = steps.ir = read_text(ir)
    convention = llvm_ir.convention_of(optimised, kernel.signature, steps.source.path)

    def emit(output: str, *own: str) -> Path:
        if variant.clang is not None:
            passed_on = [word for flag in own for word in ("-mllvm", flag)]
            return run_clang(steps, kernel, target, [*flags, *passed_on], output)
        form = "-filetype=obj" if output == "kernel.o" else "-filetype=asm"
        return steps.run("llc", [*flags, form, *own], {"optimised.ll": optimised}, output)

    if _lacks_operands(assembly := emit("kernel.s")):
        assembly = emit("kernel.s", "-aarch64-neon-syntax=generic")
    object_file = emit("kernel.o")
    cpu = _cpu_in(optimised, kernel, variant) or target.cpus[0]
    if target.note and cpu == target.cpus[0]:
        steps.notes.append(target.note)
    build = Build(
        triple=triple_of(target),
        cpu=cpu,
        convention=convention,
        flags=steps.flags,
        source_sha256=hashlib.sha256(steps.source.content).hexdigest(),
        included_sha256=hash_of(sorted(steps.included)) if steps.included else None,
        object_sha256=digest(object_file),
        vectorized=is_vectorized(
            object_file, triple_of(target), entry_of(kernel.signature, convention)
        ),
        notes=steps.all_notes(),
    )
    return Compiled(object_file, assembly, ir, build)


def _source_of(kernel: Kernel, variant: Variant) -> Source:
    if variant.clang is None or (kernel.source.language == "c" and not kernel.c_source):
        return kernel.source
    if kernel.c_source is None:
        raise UnsupportedBuildError(
            f"{variant.name} compiles C, and {kernel.name} has none. Add `c_source` to kernel.yaml."
        )
    return kernel.c_source


def _target_of(llvm: Llvm, kernel: Kernel, variant: Variant, target: Target) -> Target:
    """With the one CPU that this build is for, be it named in `cpu` or in a flag."""
    if not known_cpus(llvm, target):
        raise UnsupportedBuildError(
            f"LLVM '{llvm.info.name}' was built without the {target.arch} back end. "
            "Add it to LLVM_TARGETS_TO_BUILD, or choose another with --llvm."
        )
    flags = (*kernel.flags.llc, *variant.llc) if variant.clang is None else ()
    named = [found[1] for flag in flags if (found := re.fullmatch(r"--?mcpu=(.+)", flag))]
    asked = named[-1] if named else variant.cpu
    other = target.model_copy(update={"arch": "x86_64" if target.arch == "aarch64" else "aarch64"})
    if asked and asked not in known_cpus(llvm, target) and asked in known_cpus(llvm, other):
        raise UnsupportedBuildError(
            f"{variant.name} is for {asked}, an {other.arch} CPU, and this target is {target.arch}."
        )
    return with_cpu(target, asked, llvm, exactly=bool(named))


def _cpu_in(ir: str, kernel: Kernel, variant: Variant) -> str | None:
    """The one that the user's flags for clang or opt put into the IR, where it outranks llc's."""
    flags = (*kernel.flags.clang, *kernel.flags.opt, *variant.opt, *(variant.clang or ()))
    if not any(re.match(r"--?m(cpu|arch)=|-target-cpu|@", flag) for flag in flags):
        return None
    return next(iter(re.findall(r'"target-cpu"="([^"]+)"', ir)), None)


def _optimise(steps: Steps, kernel: Kernel, variant: Variant, target: Target) -> Path:
    name = "input.ll"
    if kernel.source.language == "c":
        flags = clang_flags(kernel, target, FRONT_END_ONLY)
        steps.record("clang", flags)
        ir = read_text(run_clang(steps, kernel, target, flags, "kernel.ll"))
    elif kernel.source.language == "mlir":
        # Untouched, so that the recorded flags, run by hand, give the same code.
        ir = mlir.lower(steps, kernel, variant)
    else:
        ir, notes = llvm_ir.portable(kernel.source.text)
        steps.notes += notes
        ir, name = _with_layout(steps.llvm, ir, target), f"{SOURCE_STEM}.ll"
    if variant.mlir_passes and kernel.source.language != "mlir":
        steps.notes.append(
            f"The mlir_passes of {variant.name} did not run: the source is not MLIR."
        )
    flags = [*_target_flags(target), *kernel.flags.opt, *variant.opt]
    steps.record("opt", flags)
    files = {name: llvm_ir.without_main(ir, kernel.signature.function)}
    try:
        return steps.run("opt", [*flags, "-S"], files, "kernel.ll")
    except BuildError as error:
        writer = llvm_ir.written_by(ir)
        if writer and writer > steps.llvm.major:
            raise BuildError(
                f"{error}\nclang {writer} wrote this IR, and LLVM {steps.llvm.major} cannot read "
                f"all that newer ones write. Try --llvm {writer}, or give the C source."
            ) from None
        raise


@lru_cache(maxsize=1024)
def _lacks_operands(assembly: Path) -> bool:
    """In Apple's syntax, LLVM 17 prints dot products as bare names. The object is right."""
    return bool(re.search(r"^\t\w*(dot|mmla|ml[as]l[2bt]?)$", read_text(assembly), re.MULTILINE))


def _target_flags(target: Target) -> list[str]:
    """They go first: LLVM adds up several `-mattr`, and lets the last word on a feature win."""
    features = [f"-mattr={','.join(target.features)}"] if target.features else []
    return [f"-mtriple={triple_of(target)}", f"-mcpu={target.cpus[0]}", *features]


def _with_layout(llvm: Llvm, ir: str, target: Target) -> str:
    """Before LLVM 18, opt does not infer the data layout, and would lay out structs unlike llc."""
    if llvm.major >= 18 or "target datalayout" in ir:
        return ir
    empty = llvm.ask("llc", f"-mtriple={triple_of(target)}", "-stop-after=finalize-isel", "-o", "-")
    layout = re.search(r'target datalayout = "[^"]*"', empty)
    # On the first line, so that the others keep their numbers.
    return f"{layout[0]} {ir}" if layout else ir

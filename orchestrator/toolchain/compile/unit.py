"""One source to one object file, in cached steps: variants that begin alike share their first."""

import hashlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from orchestrator.schema.build import Build, Convention, Target
from orchestrator.schema.errors import BuildError
from orchestrator.schema.kernel import Source
from orchestrator.toolchain.cache import cached_text, digest, hash_of
from orchestrator.toolchain.compile import llvm_ir
from orchestrator.toolchain.compile.clang import assemble, compiler_flags, run_compiler
from orchestrator.toolchain.compile.compilers import cpu_flags
from orchestrator.toolchain.compile.setting import Setting
from orchestrator.toolchain.compile.steps import Steps, read_text
from orchestrator.toolchain.cpus import triple_of
from orchestrator.toolchain.inputs import inline_assembly
from orchestrator.toolchain.llvm import Llvm
from orchestrator.toolchain.runtime.libraries import uses_openmp
from orchestrator.toolchain.stages import ask
from orchestrator.toolchain.zig import joined

_SECTIONS = ("function-sections", "data-sections")
"""With these the linker drops what is not called, and so forgives what that calls."""


class Symbols(NamedTuple):
    defined: frozenset[str]
    unique: frozenset[str]
    """Those of them that no other object may define too."""
    undefined: frozenset[str]


@dataclass
class Unit:
    steps: Steps
    object: Path
    assembly: Path
    ir: Path | None
    """The IR as the back end got it: after opt, or after clang's optimiser."""
    is_apple: bool

    @cached_property
    def ir_text(self) -> str:
        return read_text(self.ir) if self.ir else ""

    @cached_property
    def symbols(self) -> Symbols:
        nm, key = self.steps.llvm.tool("llvm-nm"), digest(self.object)
        listing = ask(nm, ["--extern-only", "--format=posix", str(self.object)], key)
        prefix = "_" if self.is_apple else ""
        kinds = dict(re.findall(rf"^{prefix}(\S+) (\w)\b", listing, re.MULTILINE))
        undefined = frozenset(name for name, kind in kinds.items() if kind in "Uvw")
        unique = frozenset(name for name, kind in kinds.items() if kind in "TDBRS")
        return Symbols(frozenset(kinds) - undefined, unique, undefined)

    def defines(self, name: str) -> bool:
        if not self.ir or "module asm" in self.ir_text:
            return name in self.symbols.defined
        return bool({name, llvm_ir.C_INTERFACE + name} & llvm_ir.exported(self.ir_text))


def compile_unit(
    setting: Setting, source: Source, number: int, to_ir: Callable[[Steps], str] | None = None
) -> Unit:
    """Compiles one source to an object. `to_ir` makes the IR of an MLIR or LLVM IR source."""
    steps = Steps(setting.llvm, source, with_lines=setting.with_lines, number=number)
    is_apple = setting.target.os == "macos"
    if source.language == "asm":
        return Unit(steps, *_from_assembly(steps, setting), None, is_apple)
    if setting.compiler and source.is_c_family:
        flags = [*compiler_flags(setting, source.language), *(f"-f{each}" for each in _SECTIONS)]
        steps.record("cc", [setting.compiler.version, *flags])
        assembly = run_compiler(steps, setting, flags, "kernel.s")
        steps.assembly = read_text(assembly)
        return Unit(
            steps, run_compiler(steps, setting, flags, "kernel.o"), assembly, None, is_apple
        )
    by_clang = setting.variant.clang is not None and source.is_c_family
    if by_clang:
        flags = compiler_flags(setting, source.language)
        ir = run_compiler(steps, setting, flags, "kernel.ll")
    else:
        flags, ir = setting.staged_flags("llc"), _optimise(steps, setting, to_ir)
    optimised = read_text(ir)
    steps.assembly = inline_assembly(optimised)
    if source.language != "mlir" and len(llvm_ir.exported(optimised)) > 1:
        flags += [f"-f{each}" if by_clang else f"-{each}" for each in _SECTIONS]
    steps.record("clang" if by_clang else "llc", flags)

    def emit(output: str, *own: str) -> Path:
        if by_clang:
            passed_on = [word for flag in own for word in ("-mllvm", flag)]
            return run_compiler(steps, setting, [*flags, *passed_on], output)
        form = "-filetype=obj" if output == "kernel.o" else "-filetype=asm"
        return steps.run("llc", [*flags, form, *own], {"optimised.ll": optimised}, output)

    if _lacks_operands(assembly := emit("kernel.s")):
        assembly = emit("kernel.s", "-aarch64-neon-syntax=generic")
    return Unit(steps, emit("kernel.o"), assembly, ir, is_apple)


def join(units: Sequence[Unit], setting: Setting) -> Path:
    """Links the units into one object, with what they need of the manifest's archives."""
    archives = [*map(Path, setting.target.own(setting.flags.archives))]
    objects = [unit.object for unit in units] + archives
    return joined(objects, setting.target) if len(objects) > 1 else objects[0]


def record_of(
    units: Sequence[Unit], code: Path, source: Source, setting: Setting, convention: Convention
) -> Build:
    """Returns the record of a build, with the first unit's flags.

    `source` is that unit's source as it was written.
    """
    first, target = units[0], setting.target
    cpu = _cpu_in(first.ir_text, setting) or target.cpus[0]
    notes = [note for unit in units for note in unit.steps.all_notes()]
    if "cc" in first.steps.flags:
        cpu, notes = built_for(setting), [*notes, *cpu_notes(setting)]
    elif target.note and cpu == target.cpus[0]:
        notes.insert(len(first.steps.notes), target.note)
    if setting.flags.threading == "openmp" and not uses_openmp(code):
        notes.append("It has no OpenMP region or parallel loop, so it runs on one thread.")
    included = {each for unit in units for each in unit.steps.included}
    included |= {_sha256(u.steps.source) for u in units if u.steps.source.path != source.path}
    included |= {digest(Path(path)) for path in target.own(setting.flags.archives)}
    return Build(
        triple=triple_of(target),
        cpu=cpu,
        convention=convention,
        flags=first.steps.flags,
        source_sha256=_sha256(source),
        included_sha256=hash_of(sorted(included)) if included else None,
        object_sha256=digest(code),
        vectorized=None,
        notes=tuple(dict.fromkeys(notes)),
    )


def built_for(setting: Setting) -> str:
    """Returns the CPU that the code is for. A variant's `cc` may know only an older one."""
    compiler, target = setting.compiler, setting.target
    return cpu_flags(compiler, target)[0] if compiler else target.cpus[0]


def cpu_notes(setting: Setting) -> list[str]:
    cpu, asked = built_for(setting), setting.target.cpus[0]
    if setting.compiler and cpu != asked:
        return [f"Built for {cpu}: {setting.compiler.path.name} does not know {asked}."]
    return [setting.target.note] if setting.target.note else []


def portable_ir(steps: Steps, target: Target) -> str:
    ir, notes = llvm_ir.portable(steps.source.text)
    steps.notes += notes
    return _with_layout(steps.llvm, ir, target)


def _sha256(source: Source) -> str:
    return hashlib.sha256(source.content).hexdigest()


def _from_assembly(steps: Steps, setting: Setting) -> tuple[Path, Path]:
    if steps.source.has_macros:
        text = run_compiler(steps, setting, compiler_flags(setting, "asm"), "kernel.s")
    else:
        text = cached_text("kernel.s", steps.source.text)
    return assemble(steps, setting, read_text(text)), text


def _cpu_in(ir: str, setting: Setting) -> str | None:
    """Returns the CPU that the user's flags put into the IR, where it outranks llc's."""
    own, variant = setting.flags, setting.variant
    flags = (
        *own.clang,
        *own.cflags,
        *own.opt,
        *variant.opt,
        *variant.cflags,
        *(variant.clang or ()),
    )
    if not any(re.match(r"--?m(cpu|arch)=|-target-cpu|@", flag) for flag in flags):
        return None
    return next(iter(re.findall(r'"target-cpu"="([^"]+)"', ir)), None)


def _optimise(steps: Steps, setting: Setting, to_ir: Callable[[Steps], str] | None) -> Path:
    source, variant = steps.source, setting.variant
    if source.is_c_family:
        flags = compiler_flags(setting, source.language)
        steps.record("clang", flags)
        ir = read_text(run_compiler(steps, setting, flags, "kernel.ll"))
    else:
        ir = to_ir(steps) if to_ir else portable_ir(steps, setting.target)
    if variant.mlir_passes and source.language != "mlir" and not steps.number:
        steps.notes.append(
            f"The mlir_passes of {variant.name} did not run: the source is not MLIR."
        )
    flags = setting.staged_flags("opt")
    steps.record("opt", flags)
    name = f"{steps.stem}.ll" if source.language == "ll" else "input.ll"
    try:
        return steps.run("opt", [*flags, "-S"], {name: ir}, "kernel.ll")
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
    """Whether the listing has instructions with no operands.

    In Apple's syntax, LLVM 17 prints dot products as bare names. The object is right.
    """
    return bool(re.search(r"^\t\w*(dot|mmla|ml[as]l[2bt]?)$", read_text(assembly), re.MULTILINE))


def _with_layout(llvm: Llvm, ir: str, target: Target) -> str:
    """Adds the target's data layout to IR that has none.

    Before LLVM 18, opt does not infer the data layout, and would lay out structs unlike llc.
    """
    if llvm.major >= 18 or "target datalayout" in ir:
        return ir
    empty = llvm.ask("llc", f"-mtriple={triple_of(target)}", "-stop-after=finalize-isel", "-o", "-")
    layout = re.search(r'target datalayout = "[^"]*"', empty)
    # On the first line, so that the others keep their numbers.
    return f"{layout[0]} {ir}" if layout else ir

"""All that decides how a source is compiled, but the source."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from orchestrator.schema.build import Target
from orchestrator.schema.errors import UnsupportedBuildError
from orchestrator.schema.kernel import Flags, Language
from orchestrator.schema.variant import Variant
from orchestrator.toolchain.compile.compilers import Compiler, compiler_for, cpu_flags
from orchestrator.toolchain.cpus import known_cpus, triple_of, with_cpu, with_required
from orchestrator.toolchain.llvm import Llvm, is_at_least


class Subject(Protocol):
    """A kernel or a program, as far as compiling goes."""

    @property
    def flags(self) -> Flags: ...

    @property
    def macros(self) -> dict[str, str]: ...


@dataclass(frozen=True)
class Setting:
    llvm: Llvm
    variant: Variant
    target: Target
    """It has the one CPU that this build is for, be it named in `cpu` or in a flag."""
    flags: Flags
    macros: dict[str, str]
    compiler: Compiler | None
    """The variant's `cc`."""
    is_cpu_asked_for: bool = False
    """Whether the variant names that CPU, which a project's `-march` then gives way to."""
    is_program: bool = False
    with_lines: bool = False
    drops_unused: bool = False
    """Whether even one compiler alone is to leave the linker free to drop what is not called."""

    @property
    def opt_level(self) -> str | None:
        """Returns the level of opt's pipeline, such as `-Os`, if it has one."""
        flags = " ".join([*self.flags.opt, *self.variant.opt])
        levels = re.findall(r"(?:(?<!\S)--?|default<)O([0-3sz])\b", flags)
        return f"-O{levels[-1]}" if levels else None

    @property
    def is_for_size(self) -> bool:
        return self.opt_level in ("-Os", "-Oz")

    @property
    def has_usual_pipeline(self) -> bool:
        return any(re.fullmatch(r"--?O[0-3sz]", flag) for flag in self.variant.opt)

    def compiler_of(self, language: Language) -> Compiler | None:
        """Returns the variant's `cc`, if it has one. Assembly always goes through clang."""
        return None if language == "asm" else self.compiler

    def staged_flags(self, tool: str, translated: Sequence[str] = ()) -> list[str]:
        """Returns the flags for opt or llc. `translated` stand for those of the C compiler.

        LLVM adds up several `-mattr`, and the last word on a feature wins.
        """
        target = self.target
        flags = [f"-mtriple={triple_of(target)}", f"-mcpu={target.cpus[0]}"]
        flags += [f"-mattr={','.join(target.features)}"] if target.features else []
        if tool == "llc":
            flags.append("-relocation-model=pic")
        return [*flags, *translated, *getattr(self.flags, tool), *getattr(self.variant, tool)]


def setting_of(llvm: Llvm, subject: Subject, variant: Variant, target: Target) -> Setting:
    if (needed := subject.flags.llvm) and not is_at_least(llvm.info.version, needed):
        raise UnsupportedBuildError(
            f"it needs LLVM {needed} or newer, and this is {llvm.info.version}. "
            f"Use --llvm {needed}."
        )
    in_flags = _cpu_in_flags(subject.flags, variant)
    target = _with_named_cpu(llvm, in_flags, variant, suited(subject, variant, target))
    compiler = compiler_for(variant, target) if variant.cc else None
    return Setting(
        llvm,
        variant,
        target,
        subject.flags,
        subject.macros,
        compiler,
        bool(in_flags or variant.cpu),
    )


def built_for(setting: Setting) -> str:
    """Returns the CPU that the code is for. A variant's `cc` may know only an older one."""
    compiler, target = setting.compiler, setting.target
    return cpu_flags(compiler, target)[0] if compiler else target.cpus[0]


def suited(subject: Subject, variant: Variant, target: Target) -> Target:
    """Returns the target with the features that either `requires`, or raises if it lacks one."""
    return with_required(target, (*subject.flags.requires, *variant.requires))


def _cpu_in_flags(own: Flags, variant: Variant) -> str | None:
    flags = () if variant.skips_opt else (*own.opt, *variant.opt, *own.llc, *variant.llc)
    named = [found[1] for flag in flags if (found := re.fullmatch(r"--?mcpu=(.+)", flag))]
    return named[-1] if named else None


def _with_named_cpu(llvm: Llvm, in_flags: str | None, variant: Variant, target: Target) -> Target:
    if not known_cpus(llvm, target):
        raise UnsupportedBuildError(
            f"LLVM '{llvm.info.name}' was built without the {target.arch} back end. "
            "Add it to LLVM_TARGETS_TO_BUILD, or choose another with --llvm."
        )
    asked = in_flags or variant.cpu
    other = target.model_copy(update={"arch": "x86_64" if target.arch == "aarch64" else "aarch64"})
    if asked and asked not in known_cpus(llvm, target) and asked in known_cpus(llvm, other):
        raise UnsupportedBuildError(
            f"{variant.name} is for {asked}, an {other.arch} CPU, and this target is {target.arch}."
        )
    return with_cpu(target, asked, llvm, exactly=bool(in_flags))

"""The flags in force for one compilation or link: a build's own, the manifest's, the variant's."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from orchestrator.schema.errors import BuildError
from orchestrator.schema.kernel import Language
from orchestrator.toolchain.compile.setting import Setting, built_for
from orchestrator.toolchain.flags import precedence
from orchestrator.toolchain.flags.precedence import CPU, LTO
from orchestrator.toolchain.flags.words import (
    Option,
    expanded,
    is_for_the_linker,
    last_match,
    level_in,
    options_in,
    with_absolute_paths,
    words_of,
)

_CHOOSES_A_LIBRARY = re.compile(r"--?stdlib=.*|-f(no-)?openmp(=.*)?")


@dataclass(frozen=True)
class Choice:
    options: tuple[Option, ...]
    overruled: tuple[str, ...]
    """The project's flags that are not among them, as they were written."""
    folders: tuple[Path, ...]
    """Where a relative path in a flag is sought."""
    response_files: tuple[Path, ...]

    @property
    def for_the_compiler(self) -> list[str]:
        return words_of(each for each in self.options if not is_for_the_linker(each))

    @property
    def for_the_link(self) -> list[str]:
        """Returns the flags that `link_command` and the choice of libraries go by."""
        own = (
            e for e in self.options if is_for_the_linker(e) or _CHOOSES_A_LIBRARY.fullmatch(e[0])
        )
        flags = with_absolute_paths(words_of(own), self.folders)
        return [*flags, "-ffast-math"] if self._flushes_denormals else flags

    @property
    def cpu(self) -> str | None:
        """Returns the CPU or architecture that a flag names in place of the device's."""
        flag = self._last(CPU.pattern)
        return flag.partition("=")[2] if flag else None

    @property
    def lto(self) -> Literal["full", "thin"] | None:
        flag = self._last(rf"{LTO.pattern}|-fno-lto")
        if flag in (None, "-fno-lto"):
            return None
        return "thin" if flag == "-flto=thin" else "full"

    @property
    def _flushes_denormals(self) -> bool:
        if said := self._last("-m(no-)?daz-ftz"):
            return said == "-mdaz-ftz"
        math = self._last("-f(no-)?(fast-math|unsafe-math-optimizations)|-ffp-model=.*")
        is_fast = math is not None and not re.match("-fno-|-ffp-model=(precise|strict)", math)
        return is_fast or level_in(self.for_the_compiler) == "-Ofast"

    def _last(self, pattern: str) -> str | None:
        return last_match(pattern, words_of(self.options))


def choose_flags(
    setting: Setting, language: Language, folder: Path, given: Sequence[str] = ()
) -> Choice:
    """Merges the flags. `given` are those of a program's own build, and `folder` has the source."""
    folders, files = (folder, Path()), list[Path]()

    def read(words: Sequence[str]) -> list[Option]:
        located = (with_absolute_paths([w], folders)[0] if w[:1] == "@" else w for w in words)
        options = options_in(expanded(located, folder, files))
        return [each for each in options if _suits(each, language) and precedence.matters(each)]

    flags, variant = setting.flags, setting.variant
    openmp = ["-fopenmp"] if flags.threading == "openmp" else []
    macros = [f"-D{name}={value}" for name, value in setting.macros.items()]
    for_clang = () if setting.compiler_of(language) else flags.clang
    manifests = read([*openmp, *macros, *for_clang, *flags.cflags])
    variants = read([*(variant.clang or ()), *variant.cflags])
    for option in variants:
        if cause := _why_not(setting, option):
            raise BuildError(f"{shlex.join(option)} is refused: {cause}. Leave it out.")
    builds = read(given)
    lost = precedence.overruled_by(manifests, builds)
    project = [*(each for each in builds if each not in lost), *manifests]
    lost += precedence.overruled_by([*_set_otherwise(setting), *variants], project)
    lost += [each for each in project if _why_not(setting, each)]
    kept = [each for each in project if each not in lost and not level_in(each)]
    if level_in(words_of([*builds, *manifests])) == "-Ofast":
        kept.insert(0, ("-ffast-math",))
    else:
        lost = [each for each in lost if each != ("-Ofast",)]
    options = precedence.without_native([*kept, *variants], built_for(setting))
    precedence.refuse_instruments(options)
    overruled = dict.fromkeys(shlex.join(each) for each in lost)
    return Choice(tuple(options), tuple(overruled), folders, tuple(files))


def _suits(option: Option, language: Language) -> bool:
    """One list of flags serves both languages."""
    return not option[0].startswith("-std=") or ("++" in option[0]) == (language == "c++")


def _set_otherwise(setting: Setting) -> list[Option]:
    """Returns the compiler's flags for what the variant sets by other keys."""
    variant, cpu = setting.variant, setting.target.cpus[0]
    level: list[Option] = [] if variant.skips_opt else [(setting.opt_level or "-O2",)]
    names_cpu = [(f"-mcpu={cpu}",), (f"-march={cpu}",), (f"-mtune={cpu}",)]
    return [*level, *names_cpu] if setting.is_cpu_asked_for else level


def _why_not(setting: Setting, option: Option) -> str | None:
    if precedence.names_other_tools(option):
        return "the device decides the target, and orch links with lld and its own builtins"
    if LTO.fullmatch(option[0]) and setting.compiler:
        return "only the LLVM under test can optimise at link time, and not a `cc`"
    if LTO.fullmatch(option[0]) and not (setting.variant.skips_opt or setting.has_usual_pipeline):
        return "link-time optimisation has a pipeline of its own, and `opt` names other passes"
    return None

"""Gives each tool of a build its flags, so that a flag acts where it would in clang."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from orchestrator.schema.build import Target
from orchestrator.schema.errors import BuildError
from orchestrator.schema.kernel import Language
from orchestrator.toolchain.compile.choice import Choice
from orchestrator.toolchain.compile.compilers import arm_cpu_flag, cpu_flags
from orchestrator.toolchain.compile.setting import Setting
from orchestrator.toolchain.cpus import triple_of, with_required
from orchestrator.toolchain.flags.translation import Translation, known_to, translate
from orchestrator.toolchain.flags.words import (
    last_match,
    level_in,
    options_in,
    with_absolute_paths,
    words_of,
)

# At -O0 clang would mark every function `optnone`, and opt could do nothing.
_FRONT_END_LEVEL, _NO_PASSES = "-O2", ("-Xclang", "-disable-llvm-passes")
_FOR_ASSEMBLY = re.compile(
    r"-([DUI].*|i[a-z]+.*|W[ap],.*|m(arch|cpu|branch-protection)=.*|f(pic|pie|PIC|PIE)"
    r"|fcf-protection.*|mllvm|mbranches-within-32B-boundaries|g.*)"
)
_LEVEL = re.compile(r"--?O=?(\w)")
_LINK_TIME_LEVELS = {
    "-O0": "0",
    "-O1": "1",
    "-Og": "1",
    "-O": "1",
    "-O2": "2",
    "-Os": "2",
    "-Oz": "2",
}


@dataclass(frozen=True)
class Staging:
    compiler: tuple[str, ...]
    """For clang, or for the variant's `cc`."""
    opt: tuple[str, ...] = ()
    llc: tuple[str, ...] = ()
    """Empty where one compiler does it all. With LTO too: the object is then what opt makes."""
    cpu: str | None = None
    """The CPU that a flag names in place of the device's."""


def stage_flags(setting: Setting, language: Language, choice: Choice) -> Staging:
    if language == "asm":
        own = (e for e in options_in(choice.for_the_compiler) if _FOR_ASSEMBLY.fullmatch(e[0]))
        return Staging((*_machine_flags(setting, language, choice), *words_of(own)))
    flags = _compiler_flags(setting, language, choice)
    if setting.compiler:
        return Staging(flags, cpu=choice.cpu)
    if setting.variant.skips_opt:
        return Staging(flags, cpu=_translation(setting, flags, choice).cpu if choice.cpu else None)
    translation = _translation(setting, flags, choice)
    _refuse_what_opt_lacks(setting, translation, flags)
    setting = _with_own_cpu(setting, choice, translation)
    opt, llc = (setting.staged_flags(tool, getattr(translation, tool)) for tool in ("opt", "llc"))
    if choice.lto:
        pipeline = "thinlto-pre-link" if choice.lto == "thin" else "lto-pre-link"
        opt, llc = (
            [_LEVEL.sub(rf"-passes={pipeline}<O\1>", f) if _LEVEL.fullmatch(f) else f for f in opt],
            [],
        )
    return Staging(flags, tuple(opt), tuple(llc), translation.cpu if choice.cpu else None)


def bitcode_flags(choice: Choice) -> list[str]:
    """Returns the flags that have opt write an object for link-time optimisation."""
    return ["-thinlto-bc"] if choice.lto == "thin" else []


def link_time_flags(setting: Setting, choice: Choice) -> list[str]:
    """Returns the flags for llvm-lto2: what clang would tell lld, and the flags for opt and llc."""
    llvm, variant = setting.llvm, setting.variant
    if setting.compiler:
        # Only a library can then be bitcode, and the flags are not clang's.
        choice = replace(choice, options=(("-O2",),))
        setting = replace(setting, compiler=None)
    flags = _compiler_flags(setting, "c", choice)
    translation = _translation(setting, flags, choice)
    setting = _with_own_cpu(setting, choice, translation)
    opt, llc = (setting.staged_flags(tool, getattr(translation, tool)) for tool in ("opt", "llc"))
    level = level_in(flags) if variant.skips_opt else setting.opt_level
    number = _LINK_TIME_LEVELS.get(level or "-O2", "3")
    back_end = (
        max(number, "2") if variant.skips_opt else (last_match(_LEVEL.pattern, llc) or "2")[-1]
    )
    own = [
        *known_to(llvm, "llvm-lto2", [flag for flag in opt if not _LEVEL.fullmatch(flag)]),
        *(flag for flag in llc if not _LEVEL.fullmatch(flag)),
    ]
    if "-pgo-kind=pgo-sample-use-pipeline" in opt:
        own += [f.replace("-", "-lto-sample-", 1) for f in opt if f.startswith("-profile-file=")]
    # The target is in the IR, and the remarks are asked for apart.
    own = [flag for flag in own if not re.match("-mtriple=|-pass-remarks-", flag)]
    sections = ("-function-sections", "-data-sections")
    return [f"-O{number}", f"-cg-opt-level={back_end}", *dict.fromkeys([*sections, *own])]


def _compiler_flags(setting: Setting, language: Language, choice: Choice) -> tuple[str, ...]:
    machine = _machine_flags(setting, language, choice)
    if setting.variant.skips_opt:
        return (*machine, *choice.for_the_compiler)
    # The front end marks each function that is to be small. opt's level alone does little.
    level = setting.opt_level if setting.is_for_size else _FRONT_END_LEVEL
    return (*machine, str(level), *_NO_PASSES, *choice.for_the_compiler)


def _translation(setting: Setting, flags: Sequence[str], choice: Choice) -> Translation:
    only_macros = all(option[0].startswith("-D") for option in choice.options)
    if only_macros and not setting.is_for_size:
        return Translation()
    return translate(setting.llvm, with_absolute_paths(flags, choice.folders))


def _refuse_what_opt_lacks(
    setting: Setting, translation: Translation, flags: Sequence[str]
) -> None:
    flag = translation.for_clang_alone
    if setting.opt_level in ("-O1", "-Oz") and "-vectorize-loops=false" not in translation.opt:
        flag = flag or last_match("-f(tree-)?vectorize", flags)
    if flag:
        raise BuildError(
            f"{flag} is refused: opt and llc cannot do it as clang does. Use a `clang` variant."
        )


def _with_own_cpu(setting: Setting, choice: Choice, translation: Translation) -> Setting:
    if not (choice.cpu and translation.cpu):
        return setting
    target = _bare(setting).model_copy(update={"cpus": (translation.cpu,)})
    return replace(setting, target=target)


def _bare(setting: Setting) -> Target:
    """Returns the target with no features but those that are required."""
    target = setting.target.model_copy(update={"features": ()})
    return with_required(target, (*setting.flags.requires, *setting.variant.requires))


def _machine_flags(setting: Setting, language: Language, choice: Choice) -> list[str]:
    """Returns the flags for the target and, unless the user's flags name one, for its CPU."""
    target = _bare(setting) if choice.cpu else setting.target
    if cc := setting.compiler_of(language):
        flags = cpu_flags(cc, target)[1]
        return [flag for flag in flags if not (choice.cpu and re.match("-m(arch|cpu)=", flag))]
    flags, cpu = [f"--target={triple_of(target)}"], target.cpus[0]
    if target.arch == "aarch64" and not choice.cpu:
        flags.append(arm_cpu_flag(cpu, target) if language == "asm" else f"-mcpu={cpu}")
    elif cpu != "generic" and not choice.cpu:
        flags.append(f"-march={cpu}")
    if target.platform == "aarch64-linux" and language != "asm":
        # clang's default on such a device. Elsewhere it hangs on which gcc is installed.
        flags.append("-moutline-atomics")
    # NEON is on already, and naming it here would overrule a user's `+nosimd`.
    for feature in (feature for feature in target.features if feature != "+neon"):
        flags += ["-Xclang", "-target-feature", "-Xclang", feature]
    return flags

"""Gives each tool of a build its flags, so that a flag acts where it would in clang."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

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
    linker_words,
    options_in,
    with_absolute_paths,
    words_of,
)

# At -O0 clang would mark every function `optnone`, and opt could do nothing.
_FRONT_END_LEVEL, _NO_PASSES = "-O2", ("-Xclang", "-disable-llvm-passes")
_FOR_ASSEMBLY = re.compile(
    r"-([DUI].*|i[a-z]+.*|W[ap],.*|m(arch|cpu|branch-protection)=.*|f(pic|pie|PIC|PIE)"
    r"|fcf-protection.*|masm=.*|m(no-)?(avx|s?sse|fma|bmi|aes|sha|pclmul).*|g.*)"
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
        own = (e for e in options_in(choice.for_the_compiler) if _suits_assembly(e[0], setting))
        return Staging((*_machine_flags(setting, language, choice), *words_of(own)))
    flags = _compiler_flags(setting, language, choice)
    if setting.compiler:
        return Staging(flags, cpu=choice.cpu)
    if setting.variant.skips_opt:
        return Staging(flags, cpu=_translation(setting, flags, choice).cpu if choice.cpu else None)
    translation = _translation(setting, flags, choice)
    _refuse_what_opt_lacks(setting, translation, flags)
    opt, llc = _staged(setting, choice, translation)
    if choice.lto:
        pipeline = "thinlto-pre-link" if choice.lto == "thin" else "lto-pre-link"
        passes = f"-passes={pipeline}<{str(setting.opt_level)[1:]}>"
        opt, llc = [passes if _LEVEL.fullmatch(flag) else flag for flag in opt], []
    return Staging(flags, tuple(opt), tuple(llc), translation.cpu if choice.cpu else None)


def bitcode_flags(choice: Choice) -> list[str]:
    """Returns the flags that have opt write an object for link-time optimisation."""
    return ["-thinlto-bc"] if choice.lto == "thin" else []


def link_time_flags(setting: Setting, choice: Choice, given: Sequence[str] = ()) -> list[str]:
    """Returns the flags for llvm-lto2: what clang would tell lld, and the flags for opt and llc.

    `given` are the linker's flags in a program's own build.
    """
    if setting.compiler:
        # Only a library can then be bitcode, and the flags are not clang's.
        setting, choice = replace(setting, compiler=None), replace(choice, options=(("-O2",),))
    flags = _compiler_flags(setting, "c", choice)
    translation = _translation(setting, flags, choice)
    opt, llc = _staged(setting, choice, translation)
    if setting.variant.skips_opt:
        level = _LINK_TIME_LEVELS.get(level_in(flags) or "-O2", "3")
        back_end = max(level, "2")
    else:
        level = _LINK_TIME_LEVELS.get(setting.opt_level or "-O2", "3")
        back_end = (last_match(_LEVEL.pattern, llc) or "-O2")[-1]
    own = [*known_to(setting.llvm, "llvm-lto2", opt), *llc]
    if "-pgo-kind=pgo-sample-use-pipeline" in opt:
        own += [f"-lto-sample{flag}" for flag in opt if flag.startswith("-profile-file=")]
    # The target is in the IR, and the remarks are asked for apart.
    own = [flag for flag in own if not re.match(r"--?O|-mtriple=|-pass-remarks-", flag)]
    first = [f"-O{level}", f"-cg-opt-level={back_end}", "-function-sections", "-data-sections"]
    return [*dict.fromkeys([*first, *own]), *_said_to_lld([*given, *choice.for_the_link])]


def _said_to_lld(flags: Sequence[str]) -> Iterator[str]:
    """Yields llvm-lto2's flags for those that are meant for the LLVM in lld."""
    for before, word in pairwise(["", *linker_words(flags)]):
        if before in ("-mllvm", "--mllvm"):
            yield word
        elif passed_on := re.fullmatch(r"--?(?:mllvm|plugin-opt)=(-.+)", word):
            yield passed_on[1]
        elif level := re.fullmatch(r"--?(?:lto-|plugin-opt=)(O\d)", word):
            yield f"-{level[1]}"
        elif re.match(r"--?(lto-|plugin-opt=(?!(thinlto-)?(jobs|cache)))", word):
            raise BuildError(f"-Wl,{word} is refused: lld does not optimise here. Use -mllvm.")


def _suits_assembly(flag: str, setting: Setting) -> bool:
    """Assembly always goes through clang, which does not know all of gcc's `-m` flags."""
    return bool(_FOR_ASSEMBLY.fullmatch(flag)) or (flag.startswith("-m") and not setting.compiler)


def _staged(setting: Setting, choice: Choice, own: Translation) -> tuple[list[str], list[str]]:
    """Returns the flags for opt and for llc."""
    if choice.cpu and own.cpu:
        setting = replace(setting, target=_bare(setting).model_copy(update={"cpus": (own.cpu,)}))
    return setting.staged_flags("opt", own.opt), setting.staged_flags("llc", own.llc)


def _compiler_flags(setting: Setting, language: Language, choice: Choice) -> tuple[str, ...]:
    machine = _machine_flags(setting, language, choice)
    if setting.variant.skips_opt:
        return (*machine, *choice.for_the_compiler)
    # The front end marks each function that is to be small. opt's level alone does little.
    level = setting.opt_level if setting.is_for_size else _FRONT_END_LEVEL
    return (*machine, str(level), *_NO_PASSES, *choice.for_the_compiler)


def _translation(setting: Setting, flags: Sequence[str], choice: Choice) -> Translation:
    only_macros = all(option[0].startswith("-D") for option in choice.options)
    if only_macros and not (setting.is_for_size or setting.is_program):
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

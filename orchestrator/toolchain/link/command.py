"""The linker's command for objects and flags as clang takes them."""

import json
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from orchestrator.schema.build import Target
from orchestrator.schema.errors import UnsupportedBuildError
from orchestrator.system.files import tools_dir
from orchestrator.system.operation import once_an_operation
from orchestrator.toolchain.cache import cached
from orchestrator.toolchain.flags.words import (
    Option,
    last_match,
    linker_words,
    options_in,
    words_of,
)
from orchestrator.toolchain.link import glibc
from orchestrator.toolchain.zig import compile_c, run_zig, target_flags, zig_path, zig_version

# The first link for a target builds its libc, which takes minutes on a small controller.
LINK_DEADLINE_S = 1800.0

_INPUT, _OUTPUT = "orch-input.o", "orch-output"
_EMPTY, _FAST_MATH = (Path(__file__).with_name(name) for name in ("empty.c", "fast_math.c"))
_IS_IMPLIED = re.compile(
    r"-l(c|m|pthread|dl|rt|util|resolv)|-(pthread|s|no-pie|ffast-math)"
    # These are for link-time optimisation, which has been done by then.
    r"|-Wl,--?(mllvm[,=]|plugin-opt=|lto-)[^,]+"
)
_ALIASES = {"--static": "-static", "--shared": "-shared", "-static-pie": "-pie"}
_ONLY_FOR_ELF = re.compile(r"--\w.*|-z|-E|-B(symbolic.*|static|dynamic)")
_FOR_LLD = re.compile(r"[^-].*|-l(?!c\+\+(abi)?$|unwind$).*|-[LT].*|-Wl,.*|-(Xlinker|[uez]|rpath)")


def link_command(arguments: Sequence[str], output: str, target: Target) -> list[str]:
    """Returns the command for a link. `arguments` are objects and flags, as clang takes them.

    `zig cc` drops many of the linker's flags, so for Linux it is only asked how it would run lld.
    """
    if "-static-pie" in arguments and target.libc != "musl":
        raise UnsupportedBuildError("orch has -static-pie only for musl. Give -static or -pie.")
    arguments = [_ALIASES.get(word, word) for word in arguments]
    options = options_in(arguments)
    is_library = ("-shared",) in options
    flushes = ("-ffast-math",) in options and not is_library
    options = [each for each in options if not is_implied("".join(each))]
    if is_library or last_match("-(no-)?pie", arguments) == "-no-pie":
        options = [each for each in options if each != ("-pie",)]
    is_static = ("-static",) in options
    if target.os == "macos":
        if is_static:
            raise UnsupportedBuildError("macOS has no static executables. Leave out -static.")
        # zig would pass over these, where Apple's linker refuses them.
        if gnu := next(filter(_ONLY_FOR_ELF.fullmatch, linker_words(words_of(options))), None):
            raise UnsupportedBuildError(f"macOS's linker has no {gnu}. Leave it out for a Mac.")
        return [str(zig_path()), "cc", *_link_options(target), *words_of(options), "-o", output]
    modes = [each for each in options if not _FOR_LLD.fullmatch(each[0]) and each != ("-static",)]
    given = linker_words(words_of(each for each in options if _FOR_LLD.fullmatch(each[0])))
    if flushes:
        given.append(str(compile_c(_FAST_MATH, target)))
    makes_glibc_static = is_static and target.libc == "glibc" and not is_library
    if makes_glibc_static:
        # glibc's own archive unwinds stacks. As with clang, -static outranks -pie.
        modes = [*(each for each in modes if each != ("-pie",)), ("-lunwind",)]
    command = _lld_command((target, tuple(dict.fromkeys(modes))))
    if makes_glibc_static:
        command = glibc.made_static(command, target)
    filled = {_INPUT: given, _OUTPUT: [output]}
    return [str(zig_path()), *(each for word in command for each in filled.get(word, [word]))]


def is_implied(flag: str) -> bool:
    """Whether the linker has no use for a flag, as for a part of the C library."""
    return bool(_IS_IMPLIED.fullmatch(flag))


@once_an_operation
def _lld_command(order: tuple[Target, tuple[Option, ...]]) -> list[str]:
    """Returns how zig runs lld on _INPUT under these flags. It builds the libraries for that."""
    target, modes = order
    arguments = ["cc", *_link_options(target), _INPUT, *words_of(modes), "-lm", "-o", _OUTPUT]

    def ask(folder: Path) -> list[Path]:
        shutil.copyfile(compile_c(_EMPTY, target), folder / _INPUT)
        printed = run_zig("Linking", arguments, folder, LINK_DEADLINE_S, ZIG_VERBOSE_LINK="1")
        # zig does not quote its libraries' paths, which may have spaces.
        line = re.findall(rf"^ld\.lld .* {_INPUT}\b.*", printed, re.MULTILINE)[-1]
        home = str(tools_dir())
        words = [word.replace("\0", home) for word in line.replace(home, "\0").split()]
        (folder / "command.json").write_text(json.dumps(words))
        return [Path(word) for word in words if word.startswith(home)]

    answer = cached("link", [zig_version(), str(tools_dir()), arguments], ask) / "command.json"
    command: list[str] = json.loads(answer.read_text())
    return glibc.with_glibcs_functions(command) if target.libc == "glibc" else command


def _link_options(target: Target) -> list[str]:
    options = [*target_flags(target, None), "-O2", "-s", "-fno-sanitize=all"]
    if target.os == "linux":
        # The Pi 5's kernel has 16 KiB pages, and some servers' have 64 KiB.
        options += ["-Wl,-z,max-page-size=65536", "-Wl,--build-id=none"]
    return options

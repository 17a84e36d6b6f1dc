"""Reads the arguments with which a program's own build calls `$CC` or `$CXX`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from orchestrator.schema.kernel import Language
from orchestrator.toolchain.flags.words import Option, options_in

_BY_SUFFIX: dict[str, Language] = {
    ".c": "c", ".i": "c", ".h": "c", ".S": "asm", ".s": "asm", ".sx": "asm",
    **dict.fromkeys((".cc", ".cpp", ".cxx", ".C", ".c++", ".ii", ".hh", ".hpp", ".hxx"), "c++"),
}  # fmt: skip
_HEADER = re.compile(r".*(\.h(h|pp|xx)?|-header)")
_IN_ORDER = re.compile(
    r"-[lLT].*|-Wl,.*|-(Xlinker|[uez]|rpath|(weak_)?framework|install_name|undefined)"
)
_ABOUT_THE_DEPFILE = re.compile(r"-M(M?D|[PG]|[FTQJ].*)|-Wp,-MM?D,.*")
_MAKES_NO_OBJECT = re.compile(r"-(E|MM?|fsyntax-only|emit-llvm|dump\w+|-?print-.*|-version|###)")
# CMake gives these to every link for Apple's systems, and zig's linker needs neither.
_NEEDLESS = re.compile(r"-Wl,-(search_paths_first|headerpad_max_install_names)")


class SourceFile(NamedTuple):
    name: str
    language: Language
    kind: tuple[str, ...]
    """The `-x` flag that it is to be given with, if any."""


@dataclass
class CommandLine:
    flags: list[str] = field(default_factory=list)
    """Those that the variant's are merged with."""
    depfile_flags: list[str] = field(default_factory=list)
    inputs: list[SourceFile | Option] = field(default_factory=list)
    """The sources, and the linker's arguments whose order counts."""
    output: str | None = None
    last_stage: str | None = None
    """`-c` or `-S`. With neither, it links."""
    questions: list[str] = field(default_factory=list)
    """Flags such as `-E`, with which the compiler makes no object."""

    @property
    def sources(self) -> list[SourceFile]:
        return [each for each in self.inputs if isinstance(each, SourceFile)]

    @property
    def makes_code(self) -> bool:
        words = (word for each in self.sources for word in (each.name, *each.kind))
        return bool(self.inputs) and not self.questions and not any(map(_HEADER.fullmatch, words))


def parse(arguments: Sequence[str], default: Language) -> CommandLine:
    """`default` is the tool's own language. `$CXX` takes a `.c` file for C++."""
    line, kind = CommandLine(), "none"
    for option in options_in(arguments):
        flag, whole = option[0], "".join(option)
        if flag.startswith("-o") and not flag.startswith("-opt"):
            line.output = whole[2:]
        elif flag.startswith("-x"):
            kind = whole[2:]
        elif flag in ("-c", "-S"):
            line.last_stage = "-S" if "-S" in (flag, line.last_stage) else flag
        elif _MAKES_NO_OBJECT.fullmatch(flag):
            line.questions.append(flag)
        elif _ABOUT_THE_DEPFILE.fullmatch(flag):
            line.depfile_flags += option
        elif _IN_ORDER.fullmatch(flag):
            if not _NEEDLESS.fullmatch(flag):
                line.inputs.append(option)
        elif flag.startswith("-") and flag != "-":
            line.flags += option
        else:
            line.inputs.append(_source(flag, kind, default) or option)
    return line


def _source(name: str, kind: str, default: Language) -> SourceFile | None:
    if kind.startswith("assembler"):
        return SourceFile(name, "asm", ("-x", kind))
    if kind != "none":
        return SourceFile(name, "c++" if "++" in kind else "c", ("-x", kind))
    language = "c" if name == "-" else _BY_SUFFIX.get(Path(name).suffix)
    if language == "c" and default == "c++":
        return SourceFile(name, "c++", ("-x", "c++-header" if name.endswith(".h") else "c++"))
    return SourceFile(name, language, ()) if language else None

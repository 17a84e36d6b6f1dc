"""Reads a command line of clang's or gcc's."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from orchestrator.schema.errors import BuildError

Option = tuple[str, ...]
"""A flag, together with its value if that is a word of its own."""

_TAKES_A_VALUE = re.compile(
    r"-(o|x|[IDULluTezF]|M[FTQJ]|i(nclude(-pch)?|macros|system|quote|dirafter|sysroot|framework)"
    r"|X(clang|linker|assembler|preprocessor)|mllvm|arch|target|-sysroot|-param|-config|rpath"
    r"|mthread-model|(weak_)?framework|install_name|undefined|(compatibility|current)_version)"
)
_FOR_THE_LINKER = re.compile(
    r"-[lLT].*|-Wl,.*|-fuse-ld=.*|--ld-path=.*|--?(rtlib|unwindlib)=.*|--?(static|shared)(-.+)?"
    r"|-(Xlinker|[uezrs]|rdynamic|(no-)?pie|nostdlib(\+\+)?|nostartfiles|nodefaultlibs|rpath"
    r"|dynamiclib|bundle|(weak_)?framework|install_name|undefined|(compatibility|current)_version)"
)
_FOLDER_OPTIONS = {"-I", "-L", "-isystem", "-iquote", "-idirafter"}
_MAX_NESTED_FILES = 16


def options_in(words: Iterable[str]) -> list[Option]:
    remaining = iter(words)
    return [
        (word, next(remaining, "")) if _TAKES_A_VALUE.fullmatch(word) else (word,)
        for word in remaining
    ]


def words_of(options: Iterable[Option]) -> list[str]:
    return [word for option in options for word in option]


def last_match(pattern: str, words: Iterable[str]) -> str | None:
    """Returns the last flag that the pattern matches, which is the one that counts."""
    flags = (option[0] for option in reversed(options_in(words)))
    return next((flag for flag in flags if re.fullmatch(pattern, flag)), None)


def level_in(words: Iterable[str]) -> str | None:
    return last_match(r"-O(\d*|[sgz]|fast)", words)


def is_for_the_linker(option: Option) -> bool:
    return bool(_FOR_THE_LINKER.fullmatch(option[0]))


def linker_words(flags: Iterable[str]) -> list[str]:
    """Returns the flags as the linker gets them, with no `-Wl,` or `-Xlinker`."""
    words: list[str] = []
    for option in options_in(flags):
        if option[0].startswith("-Wl,"):
            words += option[0].split(",")[1:]
        else:
            words += option[1:] if option[0] == "-Xlinker" else option
    return words


def expanded(words: Iterable[str], folder: Path, read: list[Path], depth: int = 0) -> Iterator[str]:
    """Yields the words, with each response file's in its place. It adds the files to `read`."""
    for word in words:
        if not (word.startswith("@") and os.path.isfile(path := folder / word[1:])):
            yield word
            continue
        if depth > _MAX_NESTED_FILES:
            raise BuildError(f"{path} names itself as a response file. Remove that.")
        read.append(path)
        try:
            own = shlex.split(path.read_text("utf-8-sig", "surrogateescape"))
        except ValueError as error:
            raise BuildError(f"{path}: {error}. Mend this response file.") from None
        yield from expanded(own, folder, read, depth + 1)


def with_absolute_paths(flags: Sequence[str], folders: Sequence[Path]) -> list[str]:
    """Makes each relative path in a flag absolute, by the first of the folders that has it."""
    pairs = zip(["", *flags], flags, strict=False)
    return [_with_absolute_path(flag, before, folders) for before, flag in pairs]


def _with_absolute_path(flag: str, before: str, folders: Sequence[Path]) -> str:
    prefix = re.match(r"-I=?|-L|-T|-isystem|-iquote|-idirafter|-.*=|-Wl,(.*,)?|@", flag)
    option = prefix[0] if prefix else ""
    name = flag.removeprefix(option)
    if not name or before == "-MF" or re.search("output|record", option):
        return flag
    names_folder = bool({option.rstrip("="), before} & _FOLDER_OPTIONS)
    names_file = re.fullmatch(r"[^-].*\.\w+", name) and not flag.startswith("-D")
    # A profile may be a folder, or have no suffix.
    names_profile = re.fullmatch(r"-f.*profile.*-use=", option)
    for path in ((folder / name).absolute() for folder in folders):
        if (names_folder or names_profile) and os.path.isdir(path):
            return f"{option}{path}"
        if (names_file or names_profile) and not names_folder and os.path.isfile(path):
            return f"{option}{path}"
    return flag

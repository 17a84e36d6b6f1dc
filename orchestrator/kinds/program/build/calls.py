"""What a program's own build read and wrote, from the records that driver.py leaves.

This describes a build, and does not decide whether it is run again: it always is.
"""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestrator.schema.base import File
from orchestrator.toolchain.cache import digest, is_installed_header

_LIBRARY_SUFFIXES = (".a", ".so", ".dylib", ".tbd")
_MAX_SCRIPT_BYTES = 1 << 20


@dataclass(frozen=True)
class Call:
    """One successful call of `$CC`, `$CXX` or `$AR`. Its paths are relative to `cwd`."""

    tool: str
    cwd: str
    read: list[str]
    linker_arguments: list[str]
    written: list[str]
    cache_keys: list[str]


def read_calls(folder: Path) -> list[Call]:
    return [Call(**json.loads(path.read_text())) for path in folder.iterdir()]


def files_written(calls: Iterable[Call]) -> set[Path]:
    """Returns the objects, archives and executables that the calls made and that still exist."""
    return _existing(Path(call.cwd, name) for call in calls for name in call.written)


def included_digests(calls: Sequence[Call], root: Path, own_files: Mapping[Path, File]) -> set[str]:
    """Returns the digests of the files that the tools read, other than the program's own.

    Those are files outside the build's folder `root`, and any that the build copied into it or
    generated there. `own_files` are the copies that it started with.
    """
    read = _existing(Path(call.cwd, name) for call in calls for name in call.read)
    read.update(path for call in calls for path in _linker_inputs(call))
    digests = set()
    for path in read - files_written(calls):
        if is_installed_header(str(path)):
            continue
        if path in own_files and digest(path) == own_files[path].sha256:
            continue
        digests.add(_digest_without(root, path) if path.is_relative_to(root) else digest(path))
    return digests


def _digest_without(root: Path, path: Path) -> str:
    """Hashes a generated file, which may name the folder that it was made in, without that name."""
    return hashlib.sha256(path.read_bytes().replace(os.fsencode(root), b"")).hexdigest()


def _linker_inputs(call: Call) -> set[Path]:
    """Returns the objects, libraries and scripts of a link, with the files that scripts name."""
    words = [word for argument in call.linker_arguments for word in _linker_words(argument)]
    folders = [Path(call.cwd, word[2:]) for word in _joined(words) if word.startswith("-L")]
    found: set[Path] = set()
    pending = _joined(words)
    while pending:
        path = _find_input(pending.pop(), Path(call.cwd), folders)
        if path and path not in found:
            found.add(path)
            pending += _words_in_script(path)
    return found


def _linker_words(argument: str) -> list[str]:
    return argument.split(",")[1:] if argument.startswith("-Wl,") else [argument]


def _joined(words: Sequence[str]) -> list[str]:
    """Writes `-L folder` and `-l name` as one word each."""
    remaining = iter(words)
    return [word + next(remaining, "") if word in ("-L", "-l") else word for word in remaining]


def _find_input(word: str, cwd: Path, folders: Sequence[Path]) -> Path | None:
    """Returns the file that a linker's argument names, if it names one."""
    if word.startswith("-l:"):
        candidates = [folder / word[3:] for folder in folders]
    elif word.startswith("-l"):
        names = [f"lib{word[2:]}{suffix}" for suffix in _LIBRARY_SUFFIXES]
        candidates = [folder / name for folder in folders for name in names]
    elif word.startswith(("-Map", "--Map")):
        return None
    else:
        name = re.sub(r"^(@|-T|-[\w-]+=)", "", word)
        candidates = [folder / name for folder in (cwd, *folders)]
    return next((path.resolve() for path in candidates if _is_readable(path)), None)


def _words_in_script(path: Path) -> Iterator[str]:
    """Yields the words of a linker script or a response file, and none for a binary file."""
    if path.stat().st_size <= _MAX_SCRIPT_BYTES and b"\0" not in (text := path.read_bytes()):
        for quoted, bare in re.findall(r'"([^"\n]+)"|([^\s(),;"]+)', os.fsdecode(text)):
            yield quoted or bare


def _existing(paths: Iterable[Path]) -> set[Path]:
    return {path.resolve() for path in set(paths) if _is_readable(path)}


def _is_readable(path: Path) -> bool:
    return os.path.isfile(path) and os.access(path, os.R_OK)

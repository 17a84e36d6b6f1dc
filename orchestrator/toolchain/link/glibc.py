"""Edits zig's command for a link with glibc, so that glibc's own functions are the ones called."""

import re
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path

from orchestrator.schema.build import Target
from orchestrator.schema.errors import MissingLibraryError, ToolchainError
from orchestrator.toolchain.cache import cached, digest
from orchestrator.toolchain.conda import prefixes as conda

_BUILTINS = "libcompiler_rt.a"
_IN_GLIBC = re.compile(rb"[a-z]\w*(?<!f128)|__\w+_chk|__(stack_)?chk_(fail|guard)")
_CONDA_PLATFORMS = {"aarch64": "linux-aarch64", "x86_64": "linux-64"}

_SECTION = struct.Struct("<4xI16xQQI20x")
"""Of an ELF section's header: its type, offset, size and link."""
_SYMBOL = struct.Struct("<IBBHQQ")
_SYMBOL_TABLE, _GLOBAL = 2, 0x10


def with_glibcs_functions(command: Sequence[str]) -> list[str]:
    """Replaces zig's library of builtins by a copy that defines no function of the C library.

    That library is one object, with its own `memcpy`, `strlen`, `exp` and `sin`. So a single
    128-bit division would bring them all in, in place of the device's.
    """
    return [str(_builtins_alone(Path(w))) if w.endswith(f"/{_BUILTINS}") else w for w in command]


def made_static(command: Sequence[str], target: Target) -> list[str]:
    """Replaces zig's stubs of glibc, and its start-up files, by those of a static glibc."""
    sysroot = _sysroot(target)
    folder = sysroot / "usr" / "lib64"
    words = list(command)
    at = words.index("--dynamic-linker")
    words[at : at + 2] = ["-static", f"--sysroot={sysroot}"]
    # Whole, since libstdc++ refers to it weakly. First, since it replaces some of libc.
    threads = ["--whole-archive", f"{folder}/libpthread.a", "--no-whole-archive"]
    replacements = {
        "crt1.o": [f"{folder}/crt1.o", f"{folder}/crti.o", *threads],
        "libpthread.so.0": [],
        "libld.so.2": [],
        "libc_nonshared.a": [f"{folder}/crtn.o"],
    }
    for name in (
        "libm.so.6",
        "libc.so.6",
        "libresolv.so.2",
        "libdl.so.2",
        "librt.so.1",
        "libutil.so.1",
    ):
        replacements[name] = [f"{folder}/{name.partition('.')[0]}.a"]
    return [each for word in words for each in replacements.get(Path(word).name, [word])]


def _sysroot(target: Target) -> Path:
    platform = _CONDA_PLATFORMS[target.arch]
    try:
        prefix = conda.install("glibc", [f"@{platform}", f"sysroot_{platform} 2.28.*"])
    except ToolchainError as error:
        raise MissingLibraryError(f"-static needs a static C library. {error}") from None
    return prefix / f"{target.arch}-conda-linux-gnu" / "sysroot"


def _builtins_alone(archive: Path) -> Path:
    def make(folder: Path) -> None:
        content = bytearray(archive.read_bytes())
        for offset, name_at, name in list(_global_symbols(content)):
            if _IN_GLIBC.fullmatch(name):
                # Undefined, so that the other builtins call glibc's too.
                _SYMBOL.pack_into(content, offset, name_at, _GLOBAL, 0, 0, 0, 0)
        (folder / _BUILTINS).write_bytes(content)

    return cached("link", [_IN_GLIBC.pattern.decode(), digest(archive)], make) / _BUILTINS


def _global_symbols(archive: bytearray) -> Iterator[tuple[int, int, bytes]]:
    """Yields for each symbol of the archive's one object its offset, its name's, and its name."""
    start = archive.index(b"\x7fELF")
    headers_at, count = struct.unpack_from("<40xQ12xH", archive, start)
    sections = [
        _SECTION.unpack_from(archive, start + headers_at + number * _SECTION.size)
        for number in range(count)
    ]
    _, table_at, size, link = next(each for each in sections if each[0] == _SYMBOL_TABLE)
    names_at = start + sections[link][1]
    for offset in range(start + table_at, start + table_at + size, _SYMBOL.size):
        name_at, info, *_ = _SYMBOL.unpack_from(archive, offset)
        if info >= _GLOBAL:
            first = names_at + name_at
            yield offset, name_at, bytes(archive[first : archive.index(0, first)])

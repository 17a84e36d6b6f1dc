"""The global symbols of objects and archives, which tell what libraries a link needs.

No tool is asked: a user's LLVM may have no llvm-nm, and a stored object is linked with no LLVM.
"""

import re
import struct
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from orchestrator.schema.errors import BuildError
from orchestrator.toolchain.cache import digest

_ELF_SYMBOL_TABLE, _ELF_SHARED_OBJECT = 2, 3
_MACH_O_SYMBOL_TABLE, _MACH_O_TYPE_BITS, _MACH_O_EXTERNAL = 2, 0x0E, 0x01
_ARCHIVE_MAGIC, _MEMBER_HEADER_BYTES = b"!<arch>\n", 60


class Symbols(NamedTuple):
    """Names are as C spells them, without Mach-O's underscore."""

    defined: frozenset[str]
    needed: frozenset[str]
    """Those that are used and not defined."""


def symbols_of(paths: Iterable[Path]) -> Symbols:
    """Returns the symbols of these files taken together."""
    each = [_symbols_of_file(path, digest(path)) for path in paths]
    defined = frozenset(name for symbols in each for name in symbols.defined)
    return Symbols(defined, frozenset(n for symbols in each for n in symbols.needed) - defined)


@lru_cache(maxsize=64)
def _symbols_of_file(path: Path, sha256: str) -> Symbols:
    try:
        entries = list(_entries(path.read_bytes(), path.parent))
    except (struct.error, ValueError, IndexError, OSError):
        raise BuildError(f"{path} is cut short or damaged. Build it again.") from None
    defined = frozenset(name for name, is_defined in entries if is_defined)
    return Symbols(defined, frozenset(name for name, _ in entries) - defined)


def _entries(content: bytes, folder: Path) -> Iterator[tuple[str, bool]]:
    """Yields each global name, and whether it is defined. The linker judges unknown formats."""
    if content.startswith(_ARCHIVE_MAGIC):
        for member in _members(content):
            yield from _entries(member, folder)
    elif content.startswith(b"!<thin>\n"):
        for name in re.findall(rb"([^\n`]+\.\w+)/\n", content):
            yield from _entries((folder / name.decode()).read_bytes(), folder)
    elif content.startswith(b"\x7fELF\x02\x01"):
        yield from _elf_entries(content)
    elif content.startswith(b"\xcf\xfa\xed\xfe"):
        yield from _mach_o_entries(content)
    elif content.startswith((b"BC\xc0\xde", b"\xde\xc0\x17\x0b")):
        # Bitcode's names run into each other, but how one begins tells its library.
        starts = re.finditer(rb"(?=((?:_Z|__cxa_|__gxx_|__kmpc_|omp_)\w{1,80}))", content)
        yield from ((start[1].decode(), False) for start in starts)


def _members(archive: bytes) -> Iterator[bytes]:
    at = len(_ARCHIVE_MAGIC)
    while header := archive[at : at + _MEMBER_HEADER_BYTES].rstrip(b"\n"):
        start, size = at + _MEMBER_HEADER_BYTES, int(header[48:58])
        # In BSD's format a long name comes before the member's contents.
        name_bytes = int(header[3:16]) if header.startswith(b"#1/") else 0
        yield archive[start + name_bytes : start + size]
        at = start + size + size % 2


def _elf_entries(content: bytes) -> Iterator[tuple[str, bool]]:
    kind, first_section, count = struct.unpack_from("<16xH22xQ12xH", content)
    if kind == _ELF_SHARED_OBJECT:
        return  # It names its own libraries.

    def section(number: int) -> tuple[int, ...]:
        return struct.unpack_from("<4xI16xQQII", content, first_section + 64 * number)

    # The first section's size is the count, where that is too large for the file's header.
    for kind, start, size, names, locals_count in map(section, range(count or section(0)[2])):
        if kind == _ELF_SYMBOL_TABLE:
            table, strings = content[start + 24 * locals_count : start + size], section(names)[1]
            for name, home in struct.iter_unpack("<I2xH16x", table):
                yield _string_at(content, strings + name), home != 0


def _mach_o_entries(content: bytes) -> Iterator[tuple[str, bool]]:
    (commands,), at = struct.unpack_from("<16xI", content), 32
    for _ in range(commands):
        kind, size = struct.unpack_from("<II", content, at)
        if kind == _MACH_O_SYMBOL_TABLE:
            start, count, strings = struct.unpack_from("<8xIII", content, at)
            for name, bits in struct.iter_unpack("<IB11x", content[start : start + 16 * count]):
                if bits & _MACH_O_EXTERNAL:
                    text = _string_at(content, strings + name).removeprefix("_")
                    yield text, bool(bits & _MACH_O_TYPE_BITS)
        at += size


def _string_at(content: bytes, start: int) -> str:
    return content[start : content.index(b"\0", start)].decode(errors="replace")

"""Edits the symbols in a copy of one of zig's archives. No objcopy may be at hand."""

import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, Self

from orchestrator.toolchain.cache import cached, digest

_MEMBER = struct.Struct("48x10s2x")
"""Of an archive's header for a member: its size."""
_SECTION = struct.Struct("<4xI16xQQI20x")
"""Of an ELF section's header: its type, offset, size and link."""
_SYMBOL = struct.Struct("<IBBHQQ")
_SYMBOL_TABLE, _GLOBAL, _VISIBILITY = 2, 0x10, 0b11


class ElfSymbol(NamedTuple):
    name: str
    info: int
    other: int
    section: int
    value: int
    size: int

    def undefined(self) -> Self:
        return self._replace(info=_GLOBAL, other=0, section=0, value=0, size=0)

    def exported(self) -> Self:
        return self._replace(other=self.other & ~_VISIBILITY)


def with_symbols_edited(archive: Path, edit: Callable[[ElfSymbol], ElfSymbol], key: str) -> Path:
    """Returns a cached copy with each global symbol edited. `key` stands for what `edit` does."""

    def make(folder: Path) -> None:
        content = bytearray(archive.read_bytes())
        for start in _objects_in(content):
            _edit_object(content, start, edit)
        (folder / archive.name).write_bytes(content)

    return cached("link", [key, archive.name, digest(archive)], make) / archive.name


def _objects_in(archive: bytearray) -> Iterator[int]:
    at = len(b"!<arch>\n")
    while at < len(archive):
        start, size = at + _MEMBER.size, int(_MEMBER.unpack_from(archive, at)[0])
        if archive.startswith(b"\x7fELF", start):
            yield start
        at = start + size + size % 2


def _edit_object(archive: bytearray, start: int, edit: Callable[[ElfSymbol], ElfSymbol]) -> None:
    headers_at, count = struct.unpack_from("<40xQ12xH", archive, start)
    sections = [
        _SECTION.unpack_from(archive, start + headers_at + number * _SECTION.size)
        for number in range(count)
    ]
    for _, table_at, size, link in (each for each in sections if each[0] == _SYMBOL_TABLE):
        for offset in range(start + table_at, start + table_at + size, _SYMBOL.size):
            name_at, *fields = _SYMBOL.unpack_from(archive, offset)
            first = start + sections[link][1] + name_at
            symbol = ElfSymbol(archive[first : archive.index(0, first)].decode(), *fields)
            if symbol.info >= _GLOBAL:
                _SYMBOL.pack_into(archive, offset, name_at, *edit(symbol)[1:])

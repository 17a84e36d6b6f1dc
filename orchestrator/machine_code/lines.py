"""Where in the source a loop's machine code came from, by the DWARF 4 line table."""

import io
from bisect import bisect_right
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from elftools.dwarf.lineprogram import LineProgram
from elftools.dwarf.structs import DWARFStructs

from orchestrator.machine_code.image import read_image
from orchestrator.machine_code.models import HotLoop


class Location(NamedTuple):
    file: str
    line: int
    column: int


class Lines:
    def __init__(self, kernel_object: Path, linked: Path) -> None:
        self._image = read_image(linked)
        if self._image.is_apple:
            # Apple's linkers leave line tables in the object.
            self._image = read_image(kernel_object)
        # Where one stretch of code ends and the next begins, the beginning comes last.
        self._rows = sorted(_rows(self._image.line_table), key=lambda row: (row[0], bool(row[1])))

    def of(self, loop: HotLoop) -> list[Location]:
        """Returns the source locations of those of the loop's `places` that have one."""
        start = self._image.functions.get(loop.function)
        addresses = [] if start is None else [start + place for place in loop.places]
        rows = (bisect_right(self._rows, at, key=lambda row: row[0]) for at in addresses)
        found = (self._rows[row - 1][1] for row in rows if row)
        return [location for location in found if location and location.line]


def _rows(table: bytes) -> Iterator[tuple[int, Location | None]]:
    stream = io.BytesIO(table)
    structs = DWARFStructs(little_endian=True, dwarf_format=32, address_size=8, dwarf_version=4)
    start = 0
    while start < len(table):
        stream.seek(start)
        header = structs.Dwarf_lineprog_header.parse_stream(stream)
        start += 4 + header["unit_length"]
        if header["version"] > 4:
            continue
        folders = [b"", *header["include_directory"]]
        files = [
            str(PurePosixPath(*(part.decode(errors="replace") for part in parts)))
            for parts in ((folders[each.dir_index], each.name) for each in header["file_entry"])
        ]
        for entry in LineProgram(header, stream, structs, stream.tell(), start).get_entries():
            if (state := entry.state) is not None:
                is_code = not state.end_sequence and 0 < state.file <= len(files)
                where = (
                    Location(files[state.file - 1], state.line, state.column) if is_code else None
                )
                yield state.address, where

"""Gives each value its place in one arena, reusing those of values that nothing reads any more."""

from collections.abc import Mapping
from typing import NamedTuple

ALIGNMENT = 64


class LiveRange(NamedTuple):
    first: int
    last: int
    """The steps that write it and last read it."""
    size_bytes: int


def aligned(size_bytes: int) -> int:
    return -(-size_bytes // ALIGNMENT) * ALIGNMENT


def planned(ranges: Mapping[str, LiveRange]) -> tuple[dict[str, int], int]:
    """Returns the offsets and the arena's size. The largest go first, each in the lowest gap."""
    offsets: dict[str, int] = {}
    for name in sorted(ranges, key=lambda name: -ranges[name].size_bytes):
        own, start = ranges[name], 0
        taken = sorted(
            (offset, offset + aligned(ranges[other].size_bytes))
            for other, offset in offsets.items()
            if ranges[other].first <= own.last and own.first <= ranges[other].last
        )
        for begin, end in taken:
            if begin - start >= own.size_bytes:
                break
            start = max(start, end)
        offsets[name] = start
    return offsets, max(
        (offsets[name] + aligned(each.size_bytes) for name, each in ranges.items()), default=0
    )

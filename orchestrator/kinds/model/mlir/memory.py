"""Gives each value its place in one arena, reusing those of values that nothing reads any more."""

from collections.abc import Mapping
from typing import NamedTuple

ALIGNMENT = 64


class Life(NamedTuple):
    first: int
    last: int
    """The steps that write it and last read it."""
    size_bytes: int


def aligned(size_bytes: int) -> int:
    return -(-size_bytes // ALIGNMENT) * ALIGNMENT


def planned(lives: Mapping[str, Life]) -> tuple[dict[str, int], int]:
    """The offsets, and the arena's size. The largest go first, each into the lowest gap."""
    offsets: dict[str, int] = {}
    for name in sorted(lives, key=lambda name: -lives[name].size_bytes):
        own, start = lives[name], 0
        taken = sorted(
            (offset, offset + aligned(lives[other].size_bytes))
            for other, offset in offsets.items()
            if lives[other].first <= own.last and own.first <= lives[other].last
        )
        for begin, end in taken:
            if begin - start >= own.size_bytes:
                break
            start = max(start, end)
        offsets[name] = start
    return offsets, max(
        (offsets[name] + aligned(life.size_bytes) for name, life in lives.items()), default=0
    )

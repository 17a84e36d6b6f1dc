"""Cache sizes read off a curve of bandwidth against size, for systems that report none."""

from collections.abc import Mapping
from itertools import accumulate

_STILL_LEVEL = 0.8
"""A cache holds a working set while it keeps this share of its best rate."""
_ABOVE_MEMORY = 1.3
_SHORTEST_PLATEAU = 2
"""Largest size over smallest. Anything shorter is the slope between two levels."""


def cache_sizes(bytes_per_s: Mapping[int, float], memory_bytes_per_s: float) -> tuple[int, ...]:
    """The size at which each plateau of the curve ends, smallest first."""
    sizes = sorted(bytes_per_s)
    # Noise only ever slows a sample, and no size is truly slower than a larger one.
    rates = [*accumulate((bytes_per_s[size] for size in reversed(sizes)), max)][::-1]
    found: list[int] = []
    start = 0
    while start < len(sizes) and rates[start] > _ABOVE_MEMORY * memory_bytes_per_s:
        end = max(i for i, rate in enumerate(rates) if rate >= _STILL_LEVEL * rates[start])
        if sizes[end] >= _SHORTEST_PLATEAU * sizes[start]:
            found.append(sizes[end])
            start = end
        start += 1
    return tuple(found)

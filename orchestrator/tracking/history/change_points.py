"""Where a series of times moves to a new level: the best division, guarded against odd nights."""

from collections.abc import Collection, Sequence
from itertools import pairwise
from math import log, log1p, sqrt
from statistics import median

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

MIN_RUNS = 3
"""A level must hold this long."""
MIN_CHANGE = 0.03
_PENALTY = 4.0
"""Times the variance and the logarithm of the length: twice what the BIC asks."""
_OUTLIER_SIGMAS = 3.0
_STEP_SIGMAS = 4.0
_LEAST_SIGMA = 0.001
_NEARBY_RUNS = 2

Logs = NDArray[np.float64]


def scatter(times: Sequence[float]) -> float:
    """The standard deviation of the log time, from neighbours, so that steps do not inflate it."""
    steps = np.abs(np.diff(np.log(times)))
    return float(np.median(steps)) / (0.6745 * sqrt(2))


def level_starts(
    times: Sequence[float], least_scatter: float = 0.0, rebuilt: Collection[int] = ()
) -> list[int]:
    """The index at which each level but the first begins. `rebuilt` are those with new code."""
    if len(times) < 2 * MIN_RUNS:
        return []
    logs = np.log(times)
    # An estimate from few runs is often too low, and would make steps of plain noise.
    sigma = max(scatter(times) * (1 + 3 / len(times)), least_scatter, _LEAST_SIGMA)
    calm = _without_spikes(logs, sigma)
    if np.ptp(calm) < log1p(MIN_CHANGE):
        return []
    edges = best_edges((calm - calm.mean()) / sigma, _PENALTY * log(len(times)))
    edges = _only_real_steps(logs, edges, sigma)
    for at in range(1, len(edges) - 1):
        edges[at] = _at_rebuild(logs, edges[at - 1 : at + 2], sigma, rebuilt)
    return edges[1:-1]


def best_edges(values: Logs, penalty: float) -> list[int]:
    """The division into levels of two values or more with the least squared error plus penalties.

    It is exact, by dynamic programming over where the last level starts. The squares of the
    values are the same for every division, so a level costs minus its sum squared over its length.
    """
    count = len(values)
    sums = np.concatenate([[0.0], np.cumsum(values)])
    lengths = np.arange(count, 1, -1, dtype=float)
    least, starts = np.full(count + 1, np.inf), [0] * (count + 1)
    least[0] = 0.0
    for end in range(2, count + 1):
        costs = least[: end - 1] - np.square(sums[end] - sums[: end - 1]) / lengths[count - end :]
        starts[end] = start = int(costs.argmin())
        least[end] = costs[start] + penalty
    edges = [count]
    while edges[-1]:
        edges.append(starts[edges[-1]])
    return edges[::-1]


def _without_spikes(logs: Logs, sigma: float) -> Logs:
    """Hampel's filter: a median of five takes out one or two odd runs and keeps a step sharp."""
    local = np.median(sliding_window_view(np.pad(logs, 2, mode="reflect"), 5), axis=1)
    return np.where(np.abs(logs - local) > _OUTLIER_SIGMAS * sigma, local, logs)


def _only_real_steps(logs: Logs, edges: list[int], sigma: float) -> list[int]:
    """Joins levels that are too brief or too alike, the weakest step first."""
    values: list[float] = logs.tolist()
    levels = [median(values[start:end]) for start, end in pairwise(edges)]

    def strength(at: int) -> tuple[bool, float]:
        before, after = edges[at] - edges[at - 1], edges[at + 1] - edges[at]
        needed = max(log1p(MIN_CHANGE), _STEP_SIGMAS * sigma * sqrt(1 / before + 1 / after))
        return min(before, after) >= MIN_RUNS, abs(levels[at] - levels[at - 1]) / needed

    while len(edges) > 2:
        at = min(range(1, len(edges) - 1), key=strength)
        if strength(at) >= (True, 1.0):
            break
        del edges[at]
        levels[at - 1 : at + 1] = [median(values[edges[at - 1] : edges[at]])]
    return edges


def _at_rebuild(logs: Logs, edges: Sequence[int], sigma: float, rebuilt: Collection[int]) -> int:
    """Noise can misplace a step by a run or two. It goes to new code unless the times object."""
    start, step, end = edges
    before, after = np.median(logs[start:step]), np.median(logs[step:end])
    first, last = max(step - _NEARBY_RUNS, start + 1), min(step + _NEARBY_RUNS, end - 1)
    for index in sorted(range(first, last + 1), key=lambda index: abs(index - step)):
        moved = logs[min(index, step) : max(index, step)]
        here, there = (after, before) if index > step else (before, after)
        reach = _OUTLIER_SIGMAS * sigma
        settled = (np.abs(moved - here) <= reach) & (np.abs(moved - there) > reach)
        if index in rebuilt and not settled.any():
            return index
    return step

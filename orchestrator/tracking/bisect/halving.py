"""Halving a history, merges included, down to its first slow point."""

from collections.abc import Callable, Sequence

from orchestrator.tracking.bisect.models import State


def narrow(parents: Sequence[Sequence[int]], test: Callable[[int], State]) -> list[int]:
    """The points that may be the first slow one. Several are left only if some were skipped.

    Points are numbered parents first, and the last is known to be slow.
    """
    ancestry: list[int] = []  # For each point, a bit for itself and for each of its ancestors.
    for point, own_parents in enumerate(parents):
        ancestry.append(1 << point)
        for parent in own_parents:
            ancestry[point] |= ancestry[parent]
    suspects, tried = ancestry[-1], {len(parents) - 1}
    while True:
        left = [point for point in range(len(parents)) if suspects >> point & 1]
        imbalance = {
            point: abs(2 * (ancestry[point] & suspects).bit_count() - len(left))
            for point in left
            if point not in tried
        }
        if not imbalance:
            return left
        point = min(imbalance, key=imbalance.__getitem__)
        tried.add(point)
        state = test(point)
        if state != "skipped":
            suspects &= ancestry[point] if state == "slow" else ~ancestry[point]

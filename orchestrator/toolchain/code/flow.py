"""The control flow of one function's machine code, and the loops in it."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from orchestrator.toolchain.code.assembly import Block, Instruction, is_branch

_NO_FALL_THROUGH = re.compile(r"b|br|jmpq?|ret\w*|brk|ud2")


@dataclass(frozen=True)
class Region:
    """A loop or, at depth 0, the whole function. Blocks are known by their positions."""

    header: int
    depth: int
    blocks: frozenset[int]
    own: frozenset[int]
    """Those that lie in no inner loop."""
    outer_header: int | None


class Flow:
    def __init__(self, blocks: Sequence[Block]) -> None:
        self.blocks = blocks
        self._positions = {block.label: at for at, block in enumerate(blocks) if block.label}
        self.successors = [self._successors_of(at) for at in range(len(blocks))]
        self.regions = self._find_regions()

    def code(self, positions: Iterable[int]) -> list[Instruction]:
        return [each for at in sorted(positions) for each in self.blocks[at].instructions]

    def reachable(self, starts: Iterable[int], avoiding: Collection[int | None] = ()) -> set[int]:
        return _closure(starts, self.successors, avoiding)

    def _successors_of(self, at: int) -> list[int]:
        following = [at + 1] if at + 1 < len(self.blocks) else []
        if not self.blocks[at].instructions:
            return following
        last = self.blocks[at].instructions[-1]
        targets = [self._positions[o] for o in last.operands if o in self._positions]
        if re.match(r"br |jmpq? \*", str(last)):
            # A jump table's targets are not in the code: any later label may be one.
            return [later for later in self._positions.values() if later > at]
        jumps = targets if is_branch(last) else []
        return jumps if _NO_FALL_THROUGH.fullmatch(last.mnemonic) else jumps + following

    def _find_regions(self) -> list[Region]:
        alive = self.reachable([0])
        predecessors: list[list[int]] = [[] for _ in self.blocks]
        for at in alive:
            for successor in self.successors[at]:
                predecessors[successor].append(at)
        loops: dict[int, set[int]] = {}
        # A loop is a header, and the blocks that return to it and cannot be reached without it.
        for header in sorted(self._on_cycles(alive)):
            bypassing = self.reachable([0], avoiding=[header])
            if latches := [at for at in predecessors[header] if at not in bypassing]:
                loops[header] = {header} | _closure(latches, predecessors, [header])
        regions = [
            Region(0, 0, frozenset(alive), frozenset(alive.difference(*loops.values())), None)
        ]
        for header, body in loops.items():
            around = [other for other in loops if other != header and header in loops[other]]
            inner = [loops[other] for other in loops if other != header and other in body]
            outer = min(around, key=lambda other: len(loops[other]), default=None)
            own = frozenset(body.difference(*inner))
            regions.append(Region(header, len(around) + 1, frozenset(body), own, outer))
        return regions

    def _on_cycles(self, alive: set[int]) -> set[int]:
        edges = ((at, to) for at in alive for to in self.successors[at] if to <= at)
        return {between for at, to in edges for between in range(to, at + 1)} & alive


def _closure(
    starts: Iterable[int], edges: Sequence[Sequence[int]], avoiding: Collection[int | None]
) -> set[int]:
    seen: set[int] = set()
    pending = list(starts)
    while pending:
        at = pending.pop()
        if at not in seen and at not in avoiding:
            seen.add(at)
            pending += edges[at]
    return seen

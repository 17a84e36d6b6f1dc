"""Finding a kernel's hot loop in its assembly, and describing it. Nothing here runs a tool."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from orchestrator.schema.base import Model
from orchestrator.toolchain.code.assembly import Block, Instruction, functions, symbol_name
from orchestrator.toolchain.code.flow import Flow, Region
from orchestrator.toolchain.code.operations import Access, Operation, accesses, operations
from orchestrator.toolchain.compile.llvm_ir import C_INTERFACE

Remainder = Literal["none", "loop", "unrolled"]


class HotLoop(Model):
    """The loop that does most of a kernel's work, as read from its assembly."""

    function: str
    ir_block: str = ""
    """The name in the IR of its first block, where the assembly gives it."""
    depth: int
    """1 for an outermost loop; 0 where the work was unrolled so far that no loop is left."""
    lines: tuple[str, ...]
    """Without comments and inner loops, and with labels renamed, so that two builds compare."""
    instructions: int
    lanes: int
    """1 in a scalar loop. With SVE, the least that any CPU gives."""
    vector_bits: int | None
    scalable: bool
    unroll: int
    elements: int
    """An iteration: `lanes` times `unroll`."""
    stack_loads: int
    stack_stores: int
    remainder: Remainder
    """What handles the elements that do not fill an iteration."""
    ordered_reduction: bool
    """Whether the lanes are then added up one by one."""
    calls: tuple[str, ...]

    @property
    def vectorized(self) -> bool:
        return self.lanes > 1


_ASSUMED_ITERATIONS = 10
_CALL = re.compile(r"(?:bl|b|callq?|jmp) \*?([^\s(%]+)")
_FRAME_SETUP = re.compile(r"(mov|add) x29, sp|movq %rsp, %rbp")
_BLOCK_LABEL = re.compile(r"\.?LBB\d+_\d+")


@dataclass(frozen=True)
class _Candidate:
    function: str
    flow: Flow
    region: Region
    depth: int
    """Counting the loops around the call of its function."""
    operations: list[Operation]
    accesses: list[Access]

    @property
    def weight(self) -> float:
        work = sum(operation.lanes.count for operation in self.operations)
        moves = sum(not access.on_stack for access in self.accesses) / 4 if self.depth else 0
        return float((work + moves) * _ASSUMED_ITERATIONS**self.depth)


def hot_loop(assembly: str, triple: str, function: str) -> HotLoop | None:
    """The loop with the most arithmetic, in `function` or what it calls. None if there is none."""
    code = functions(assembly, triple)
    entry = C_INTERFACE + function if C_INTERFACE + function in code else function
    candidates = list(_candidates(code, triple, entry, 0, set())) if entry in code else []
    hottest = max(candidates, key=lambda candidate: candidate.weight, default=None)
    return _describe(hottest, triple) if hottest and hottest.weight else None


def _candidates(
    code: dict[str, list[Block]], triple: str, function: str, depth: int, seen: set[str]
) -> Iterator[_Candidate]:
    seen.add(function)
    flow = Flow(code[function])
    for region in flow.regions:
        own = flow.code(region.own)
        found = operations(own, triple), accesses(own, triple, _has_frame_pointer(flow))
        yield _Candidate(function, flow, region, depth + region.depth, *found)
        for callee in _calls(own, triple):
            if callee in code and callee not in seen:
                yield from _candidates(code, triple, callee, depth + region.depth, seen)


def _describe(hot: _Candidate, triple: str) -> HotLoop:
    flow, positions = hot.flow, sorted(hot.region.own)
    if hot.region.depth == 0:
        positions = [at for at in positions if operations(flow.code([at]), triple)] or positions
    code = flow.code(positions)
    memory = accesses(code, triple, _has_frame_pointer(flow))
    core = _core(hot.operations)
    lanes = core[0].lanes if core else None
    width = lanes.count if lanes else 1
    unroll = _unroll(core, memory, code)
    lone_adds = sum(o.is_float and o.kind == "add" and o.lanes.count == 1 for o in hot.operations)
    return HotLoop(
        function=hot.function,
        ir_block=flow.blocks[hot.region.header].name,
        depth=hot.region.depth,
        lines=tuple(_listing(flow, positions, hot.region.header)),
        instructions=len(code),
        lanes=width,
        vector_bits=lanes.count * lanes.bits if lanes and width > 1 else None,
        scalable=bool(lanes and lanes.scalable),
        unroll=unroll,
        elements=width * unroll,
        stack_loads=sum(access.on_stack and not access.is_store for access in memory),
        stack_stores=sum(access.on_stack and access.is_store for access in memory),
        remainder=_remainder(hot, core, triple) if width * unroll > 1 else "none",
        ordered_reduction=1 < width <= lone_adds,
        calls=tuple(_calls(code, triple)),
    )


def _core(found: Sequence[Operation]) -> list[Operation]:
    """The operations of the kind that does the work, at the width that does most of it."""
    found = [operation for operation in found if operation.is_float] or found
    found = [operation for operation in found if operation.kind != "other"] or found
    found = [operation for operation in found if operation.kind == "mul"] or found
    counts = Counter(found)
    best = max(
        counts, key=lambda each: (counts[each] * each.lanes.count, each.lanes.count), default=None
    )
    return [operation for operation in found if operation == best]


def _unroll(
    core: Sequence[Operation], memory: Sequence[Access], code: Sequence[Instruction]
) -> int:
    stores = [access for access in memory if access.is_store and not access.on_stack]
    if not core:
        return sum(store.registers for store in stores) or 1
    # A polynomial multiplies many times for each element it stores.
    stored = (
        8 * sum(store.size_bytes for store in stores) // (core[0].lanes.count * core[0].lanes.bits)
    )
    if stored and core[0].is_float and not any("cvt" in each.mnemonic for each in code):
        return min(len(core), stored)
    return len(core)


def _remainder(hot: _Candidate, core: Sequence[Operation], triple: str) -> Remainder:
    """Looks for the same work, done more narrowly, on the way out of the loop."""
    flow, region = hot.flow, hot.region
    if region.depth == 0:
        return "none"
    parent = next(
        r for r in flow.regions if r.depth == region.depth - 1 and region.blocks <= r.blocks
    )
    siblings = [
        r
        for r in flow.regions
        if r.depth == region.depth and r is not region and r.blocks <= parent.blocks
    ]
    exits = {to for at in region.blocks for to in flow.successors[at]} - region.blocks
    stops = {region.outer_header, region.header, *(sibling.header for sibling in siblings)}
    between = flow.reachable(exits, avoiding=stops) & parent.blocks
    entered = exits | {to for at in between for to in flow.successors[at]}
    elements = sum(operation.lanes.count for operation in core)

    def continues_the_work(code: Sequence[Instruction]) -> bool:
        memory = [a for a in accesses(code, triple, _has_frame_pointer(flow)) if not a.on_stack]
        alike = [o for o in operations(code, triple) if core and o.kind == core[0].kind]
        if all(access.is_store for access in memory):
            return False
        # Scalar integer additions are not counted, so a load and a store must stand for them.
        is_integer_sum = not core or not (core[0].is_float or core[0].kind == "mul")
        return bool(alike) or (is_integer_sum and any(access.is_store for access in memory))

    def is_narrower(loop: Region) -> bool:
        if flow.blocks[loop.header].name.startswith("vector.body"):
            return False  # The main loop of other work: a remainder is a `vec.epilog`.
        found = _core(operations(flow.code(loop.own), triple))
        return sum(operation.lanes.count for operation in found) < max(elements, 1)

    following = [sibling for sibling in siblings if sibling.header in entered]
    wide = {loop.header for loop in following if not is_narrower(loop)}

    def is_remainder(at: int, code: Sequence[Instruction]) -> bool:
        """Not if it runs in place of the next vector loop, as that loop's scalar fallback does."""
        onwards = flow.reachable({at}, avoiding={region.outer_header, region.header})
        return wide <= onwards and continues_the_work(code)

    if any(is_narrower(r) and is_remainder(r.header, flow.code(r.own)) for r in following):
        return "loop"
    return "unrolled" if any(is_remainder(at, flow.code([at])) for at in between) else "none"


def _listing(flow: Flow, positions: Sequence[int], header: int) -> Iterator[str]:
    targets = {operand for each in flow.code(positions) for operand in each.operands}
    labelled = [at for at in positions if flow.blocks[at].label in targets]
    # Apple's assembler takes only labels that begin with L as branch targets.
    names = {
        flow.blocks[at].label: "Loop" if at == header else f"L{n}" for n, at in enumerate(labelled)
    }
    for at in positions:
        block = flow.blocks[at]
        if block.label in names:
            yield f"{names[block.label]}:"
        for instruction in block.instructions:
            operands = ", ".join(instruction.operands)
            operands = _BLOCK_LABEL.sub(lambda label: names.get(label[0], "Lexit"), operands)
            operands = re.sub(r"\.?[lL]CPI\d+_", "Lconstant", operands)
            yield f"    {instruction.mnemonic:<7} {operands}".rstrip()


def _calls(code: Sequence[Instruction], triple: str) -> list[str]:
    targets = (found[1] for each in code if (found := _CALL.match(str(each))))
    return list(dict.fromkeys(symbol_name(t, triple) for t in targets if not _BLOCK_LABEL.match(t)))


def _has_frame_pointer(flow: Flow) -> bool:
    return any(
        _FRAME_SETUP.match(str(each)) for block in flow.blocks for each in block.instructions
    )

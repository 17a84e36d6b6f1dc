"""The arithmetic in a loop's own code, and a rough measure of its time."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.machine_code.instructions import Instruction
from orchestrator.machine_code.simd import Lanes, vector_arithmetic

_KINDS = {
    "mul": r"mul|ml[as]|madd|msub|fn?m(ad|sb|op)|dot|pdp",
    "div": r"div|sqrt",
    "add": r"add|sub|abd",
    "select": r"max|min",
    "bitwise": r"^(v?p?(andn?|x?or|ternlog)(p[sd]|[dq])?|orr|orn|eor3?|bic|mvn)$",
}
_BITS = {"h": 16, "s": 32, "d": 64}
# In cycles, of no core in particular: they serve only to put loops in order.
_LATENCY = {"mul": 4, "div": 12, "add": 2, "select": 2, "bitwise": 1, "other": 2}
_INCIDENTAL = ("bitwise", "other")
_DIVIDER_CYCLES, _CALL_CYCLES, _ISSUE_WIDTH = 5, 20, 3


@dataclass(frozen=True)
class Operation:
    kind: str
    """`mul` takes in multiply-adds."""
    is_float: bool
    lanes: Lanes


Operations = dict[Instruction, Operation]


def operations(code: Sequence[Instruction]) -> Operations:
    """Returns the arithmetic in `code`, by instruction.

    Scalar integer additions are left out: they cannot be told from address arithmetic.
    """
    vector = vector_arithmetic(code)
    found = {}
    for each in (each for each in code if each.operands):
        name = each.mnemonic
        kind = next((kind for kind, words in _KINDS.items() if re.search(words, name)), "other")
        is_float = bool(re.match("b?f" if each.is_arm else r"f|(?!v?p|i).*[ps][sdh]$", name))
        # A 64-bit multiplication in a loop is most often an address.
        is_narrow = each.operands[0][0] == "w" if each.is_arm else name[-1] != "q"
        if lanes := vector.get(each):
            found[each] = Operation(kind, is_float, lanes)
        elif is_float and kind not in _INCIDENTAL:
            bits = _BITS.get(each.operands[0][0] if each.is_arm else name[-1], 64)
            found[each] = Operation(kind, True, Lanes(1, bits))
        elif kind == "div" or (kind == "mul" and is_narrow):
            found[each] = Operation(kind, False, Lanes(1, 32))
    return found


def dominant(found: Sequence[Operation]) -> list[Operation]:
    """Returns the operations of the kind that does the work, at the width that does most of it."""
    found = [operation for operation in found if operation.is_float] or found
    found = [operation for operation in found if operation.kind not in _INCIDENTAL] or found
    found = [operation for operation in found if operation.kind == "mul"] or found
    counts = Counter(found)
    best = max(
        counts, key=lambda each: (counts[each] * each.lanes.count, each.lanes.count), default=None
    )
    return [operation for operation in found if operation == best]


def adds_in_order(code: Sequence[Instruction], found: Operations) -> bool:
    """Whether the lanes of a vector are taken out, and added to a sum one by one."""
    if any(each.mnemonic == "fadda" for each in code):
        return True
    lanes: set[str] = set()
    added = 0
    for each in code:
        operation = found.get(each)
        if (
            operation
            and operation.is_float
            and (operation.kind, operation.lanes.count) == ("add", 1)
        ):
            added += bool(lanes.intersection(each.read))
        takes_a_lane = re.match(
            r"(mov|dup) [hsd]\d+, v|v?(shufp|movshdup|permilp|unpckh)", str(each)
        )
        lanes = lanes.union(each.written) if takes_a_lane else lanes.difference(each.written)
    # Summing up a vector's lanes at the end takes one scalar addition, after many of vectors.
    adds = [each.lanes.count for each in found.values() if each.is_float and each.kind == "add"]
    return added > 0 and adds.count(1) >= max(*adds, len(adds) / 2)


def rough_cycles(code: Sequence[Instruction], found: Operations) -> float:
    """Estimates an iteration's cycles: to issue it, or along its loop-carried dependency chain."""
    ready: dict[str, int] = {}
    ends = []
    for _ in range(3):
        for each in code:
            start = max((ready.get(name, 0) for name in each.read), default=0)
            latency = _LATENCY[found[each].kind] if each in found else 1
            ready |= dict.fromkeys(each.written, start + latency)
        ends.append(dict(ready))
    chain = max((ready[name] - ends[1][name] for name in ready), default=0)
    dividing = sum(_DIVIDER_CYCLES for operation in found.values() if operation.kind == "div")
    calling = sum(_CALL_CYCLES for each in code if each.is_call and each.target is None)
    return max(len(code) / _ISSUE_WIDTH, chain, dividing) + calling

"""What an MLIR function does with its arguments, and how much work, where that is plain to see."""

from itertools import takewhile
from math import prod

from orchestrator.mlir.text import Op, items, shaped, split, walk
from orchestrator.schema.kernel import Role

PREPARATION = ("--linalg-generalize-named-ops",)
"""The passes that a function must have been through: they give each linalg op its maps."""

_READS_FIRST_OPERAND = (
    "linalg.", "memref.load", "memref.dim", "memref.copy", "affine.load", "affine.vector_load",
    "vector.load", "vector.transfer_read",
)  # fmt: skip
_CONTROL_FLOW = ("scf.", "cf.", "affine.for", "affine.if", "affine.parallel", "func.call")
_NO_WORK = (
    "tensor.", "memref.", "bufferization.", "affine.apply", "affine.load", "affine.store",
    "arith.constant", "func.return", "linalg.index", "linalg.yield",
)  # fmt: skip
_CASTS = ("arith.ext", "arith.trunc", "arith.sitofp", "arith.uitofp", "arith.fpto")
_LONE_STEPS = (["add"], ["sub"], ["mul"], ["div"], ["max"], ["min"])


def role_of(argument: str, function: Op) -> Role:
    """`inout` is always safe; `in` and `out` are given only where the body proves them."""
    users = [op for op in walk(function.children) if argument in op.operands]
    if not any(argument in op.operands[_inputs(op) :] for op in users):
        return "in"
    always_run = takewhile(lambda op: not op.name.startswith(_CONTROL_FLOW), function.children)
    return "out" if users[0] in always_run and _overwrites(users[0], argument) else "inout"


def work_of(function: Op) -> int | None:
    """None unless all the arithmetic is in linalg ops whose count is known, each run once."""
    generics = [op for op in function.children if op.name == "linalg.generic"]
    others = walk(op for op in function.children if op not in generics)
    if not generics or not all(op.name.startswith(_NO_WORK) for op in others):
        return None
    counts = [_work(op) for op in generics]
    return None if None in counts else sum(count or 0 for count in counts)


def _inputs(op: Op) -> int:
    """How many of its first operands it only reads."""
    if op.name == "linalg.generic":
        return len(op.operands) - len(op.children[-1].operands)
    if op.name == "linalg.map":
        return len(op.operands) - 1
    return int(op.name.startswith(_READS_FIRST_OPERAND))


def _overwrites(op: Op, output: str) -> bool:
    if op.name != "linalg.generic" or (index := op.operands.index(output)) < _inputs(op):
        return False
    used = {name for inner in walk(op.children) for name in inner.operands}
    return used.isdisjoint([output, list(op.arguments)[index]]) and _visits_once(op, index)


def _visits_once(generic: Op, operand: int) -> bool:
    """Whether it comes to each element of this operand exactly once."""
    loops, indices = _maps(generic)[operand]
    return sorted(loops) == sorted(indices)


def _work(generic: Op) -> int | None:
    names = [op.name for op in walk(generic.children) if not op.name.startswith(_NO_WORK + _CASTS)]
    steps = [name.removeprefix("arith.")[:3] for name in names]
    if steps == ["mul", "add"] or (steps in _LONE_STEPS and _visits_once(generic, -1)):
        return _iterations(generic)
    return None if steps else 0


def _iterations(generic: Op) -> int | None:
    maps = _maps(generic)
    sizes = {
        index: int(size)
        for kind, (_, indices) in zip(generic.operand_types, maps, strict=True)
        for index, size in zip(indices, shaped(kind)[0] or (), strict=False)
        if size.isdigit()
    }
    loops = maps[0][0]
    return prod(sizes[loop] for loop in loops) if sizes.keys() >= set(loops) else None


def _maps(generic: Op) -> list[tuple[list[str], list[str]]]:
    """For each operand, the loops and the expressions that index it."""
    maps = items(generic.attributes["indexing_maps"])
    sides = (split(each.removeprefix("affine_map<")[:-1], " ") for each in maps)
    return [(items(loops), items(indices)) for loops, _, indices in sides]

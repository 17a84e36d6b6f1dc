"""A function's operations a call: the arithmetic of each loop's body, times its iterations."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import product
from math import prod

from orchestrator.mlir.body import Functions, callee_of, maps_of
from orchestrator.mlir.sizes import Sizes, UnknownError
from orchestrator.mlir.text import Op, Value, walk
from orchestrator.schema.kernel import Buffer, Signature

_LOOPS = ("scf.for", "scf.forall", "scf.parallel", "affine.for", "affine.parallel")
_CASTS = (
    "arith.ext", "arith.trunc", "arith.sitofp", "arith.uitofp", "arith.fpto", "arith.bitcast",
    "arith.index_cast", "arith.constant", "vector.broadcast", "vector.splat",
)  # fmt: skip
_ARITHMETIC = ("arith.", "math.", "vector.fma", "vector.outerproduct")
_FOLDS = ("vector.reduction", "vector.multi_reduction", "vector.scan")
_RUN_ONCE = ("scf.reduce", "scf.forall.in_parallel", "vector.mask", "memref.alloca_scope")
_NO_WORK = (
    "tensor.", "memref.", "bufferization.", "affine.", "scf.", "vector.", "index.", "ub.",
    "func.return", "linalg.index", "linalg.yield", "cf.assert", "ml_program.global_",
)  # fmt: skip
# An add takes in the multiply before it, and a select its comparison.
_FUSES = {"arith.add": "arith.mul", "arith.sub": "arith.mul", "arith.sel": "arith.cmp"}
# Loops whose bodies differ from one iteration to the next are followed through this many ops.
_MOST_VISITS = 200_000


def work_of(function: Op, functions: Functions, signature: Signature) -> int | None:
    """None if that depends on the data, or on code that cannot be seen."""
    count = _Count(functions, (function,))
    for argument, arg in zip(function.arguments, signature.passed, strict=True):
        if isinstance(arg, Buffer):
            count.sizes.given[argument] = arg.shape
        else:
            count.sources[argument] = frozenset()
            if isinstance(arg.value, int):
                count.sizes.given[argument] = arg.value
    try:
        work = count.block(function.children)
    except (UnknownError, ZeroDivisionError, RecursionError):
        return None
    has_linalg = any(op.name.startswith("linalg.") for op in walk([function]))
    return work if work or has_linalg else None


@dataclass
class _Count:
    functions: Functions
    callers: tuple[Op, ...]
    sizes: Sizes = field(default_factory=Sizes)
    sources: dict[Value, frozenset[Value]] = field(default_factory=dict)
    """The data that a computed value comes from. Constants and indices come from none."""
    visits: int = 0

    def block(self, ops: Sequence[Op], reused: Collection[Value] = ()) -> int:
        """What is done to one `reused` input alone, as to take off a zero point, is not counted."""
        self.visits += len(ops)
        if self.visits > _MOST_VISITS:
            raise UnknownError
        total, unfused = 0, set[Op]()
        for op in ops:
            if not op.name.startswith(_ARITHMETIC + _CASTS):
                total += self._other(op)
                continue
            sources = frozenset().union(*map(self._sources, op.operands))
            self.sources |= dict.fromkeys(op.results, sources)
            is_hoisted = len(sources) == 1 and not sources.isdisjoint(reused)
            if op.name.startswith(_CASTS) or not sources or is_hoisted:
                continue
            makers = (_uncast(operand).owner for operand in op.operands)
            fused = [m for m in makers if m in unfused and m.name[:9] == _FUSES.get(op.name[:9])]
            if fused:
                unfused.remove(fused[0])
            else:
                unfused.add(op)
                total += prod(self.sizes.shape(op.results[0]))
        return total

    def _sources(self, value: Value) -> frozenset[Value]:
        return self.sources.get(value, frozenset([] if value.kind == "index" else [value]))

    def _other(self, op: Op) -> int:
        if op.name in ("linalg.generic", "linalg.map"):
            return self._structured(op)
        if op.name in _LOOPS:
            return self._loop(op)
        if op.name == "vector.contract":
            return self._iterations(op)
        if op.name in _FOLDS:
            return prod(self.sizes.shape(op.operands[0]))
        if callee := callee_of(op, self.functions, self.callers):
            return self._call(op, callee)
        inside = self.block(op.children)
        if not op.name.startswith(_NO_WORK) or (inside and op.name not in _RUN_ONCE):
            raise UnknownError
        return inside

    def _call(self, call: Op, callee: Op) -> int:
        for argument, operand in zip(callee.arguments, call.operands, strict=True):
            self.sizes.given[argument] = operand
            self.sources[argument] = self._sources(operand)
        callers, self.callers = self.callers, (*self.callers, callee)
        try:
            return self.block(callee.children)
        finally:
            self.callers = callers

    def _structured(self, op: Op) -> int:
        inputs = op.arguments[: len(op.operands) - len(op.children[-1].operands)]
        maps = maps_of(op) if op.name == "linalg.generic" else []
        reused = [a for a, (loops, at) in zip(inputs, maps, strict=False) if len(at) < len(loops)]
        for argument, operand in zip(inputs, op.operands, strict=False):
            if argument.kind == operand.kind:
                self.sources[argument] = frozenset()
        each = self.block(op.children, reused)
        return each and each * self._iterations(op)

    def _iterations(self, op: Op) -> int:
        if op.name == "linalg.map":
            return prod(self.sizes.shape(op.operands[-1]))
        maps, extents = maps_of(op), {}
        for operand, (loops, indices) in zip(op.operands, maps, strict=False):
            for axis, index in enumerate(indices):
                with suppress(UnknownError):
                    if index in loops:
                        extents[index] = self.sizes.size(operand, axis)
        if len(extents) < len(maps[0][0]):
            raise UnknownError
        return prod(extents.values())

    def _loop(self, loop: Op) -> int:
        ranges = self.sizes.ranges(loop)
        variables = loop.arguments[: len(ranges)]
        self.sources |= dict.fromkeys(variables, frozenset())
        with suppress(UnknownError):
            return prod(map(len, ranges)) * self.block(loop.children)
        if prod(map(len, ranges)) > _MOST_VISITS:
            raise UnknownError
        # As in a triangle, or where the last tile is smaller.
        total = 0
        try:
            for point in product(*ranges):
                self.sizes.given.update(zip(variables, point, strict=True))
                total += self.block(loop.children)
        finally:
            for variable in variables:
                self.sizes.given.pop(variable, None)
        return total


def _uncast(value: Value) -> Value:
    return value.owner.operands[0] if value.maker.startswith("arith.ext") else value

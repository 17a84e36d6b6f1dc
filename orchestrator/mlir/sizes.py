"""The sizes, indices and loop bounds that follow from a function's text and its arguments."""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

from orchestrator.mlir.body import updated_by
from orchestrator.mlir.text import Op, Value, affine_map, shaped


class UnknownError(Exception):
    """Only running the function would tell."""


def _ceiling(a: int, b: int) -> int:
    return -(-a // b)


_Binary = Callable[[int, int], int]
_ARITHMETIC: dict[str, _Binary] = {
    "arith.addi": operator.add, "arith.subi": operator.sub, "arith.muli": operator.mul,
    "arith.divui": operator.floordiv, "arith.divsi": lambda a, b: int(a / b),
    "arith.ceildivsi": _ceiling, "arith.ceildivui": _ceiling, "arith.remui": operator.mod,
    "arith.minsi": min, "arith.minui": min, "arith.maxsi": max, "arith.maxui": max,
}  # fmt: skip
# Python's `@` binds as tightly as `ceildiv` does.
_SPELLINGS = {"floordiv": "//", "ceildiv": "@", "mod": "%"}
_OPERATORS: dict[type, _Binary] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod, ast.MatMult: _ceiling,
}  # fmt: skip
_SAME_SHAPE = ("memref.cast", "tensor.cast", "bufferization.to_", "bufferization.clone")
_SIZED_BY_OPERANDS = ("tensor.empty", "memref.alloc", "bufferization.alloc_tensor")


@dataclass
class Sizes:
    """Each method raises UnknownError where it cannot tell."""

    given: dict[Value, int | tuple[int, ...] | Value] = field(default_factory=dict)
    """An argument's number or shape, or what its caller passes."""

    def number(self, value: Value) -> int:
        op, given = value.owner, self.given.get(value)
        if isinstance(given, int | Value):
            return given if isinstance(given, int) else self.number(given)
        if value.maker == "arith.constant":
            if found := re.fullmatch(r"(-?\d+) : \w+", op.attributes["value"]):
                return int(found[1])
        elif value.maker in ("memref.dim", "tensor.dim"):
            return self.size(op.operands[0], self.number(op.operands[1]))
        elif value.maker.startswith(("arith.index_cast", "arith.extsi")):
            return self.number(op.operands[0])
        elif value.maker in ("affine.apply", "affine.min", "affine.max"):
            pick = max if op.name == "affine.max" else min
            return pick(self._applied(op.attributes["map"], op.operands))
        elif value.maker in _ARITHMETIC:
            return _ARITHMETIC[op.name](*map(self.number, op.operands))
        raise UnknownError

    def shape(self, value: Value) -> tuple[int, ...]:
        """That of a tensor, a memref or a vector. A scalar's is empty."""
        return tuple(self.size(value, axis) for axis in range(len(_written_sizes(value.kind))))

    def size(self, value: Value, axis: int) -> int:
        op, given, sizes = value.owner, self.given.get(value), _written_sizes(value.kind)
        if 0 <= axis < len(sizes) and sizes[axis].isdigit():
            return int(sizes[axis])
        if isinstance(given, tuple):
            return given[axis]
        if same := given if isinstance(given, Value) else updated_by(value):
            return self.size(same, axis)
        if value.maker.startswith(_SAME_SHAPE):
            return self.size(op.operands[0], axis)
        if value.maker.startswith(_SIZED_BY_OPERANDS):
            return self.number(op.operands[sizes[:axis].count("?")])
        if value.maker in ("memref.subview", "tensor.extract_slice"):
            return self.number(op.segment(2)[sizes[:axis].count("?")])
        raise UnknownError

    def ranges(self, loop: Op) -> list[range]:
        """Of each of its induction variables."""
        attributes, operands = loop.attributes, loop.operands
        if loop.name == "scf.for":
            bounds = [[self.number(each)] for each in operands[:3]]
        elif loop.name == "scf.parallel":
            bounds = [[self.number(each) for each in loop.segment(i)] for i in range(3)]
        elif loop.name == "scf.forall":
            names = ("staticLowerBound", "staticUpperBound", "staticStep")
            bounds = [self._mixed(loop.numbers(n), loop.segment(i)) for i, n in enumerate(names)]
        else:
            # affine.for has `lower_bound` before LLVM 18, and affine.parallel `lowerBoundsMap`.
            lower, upper = (
                next(text for name, text in attributes.items() if re.fullmatch(pattern, name))
                for pattern in ("lower(_bound|Bounds?Map)", "upper(_bound|Bounds?Map)")
            )
            lows = self._applied(lower, operands)
            highs = self._applied(upper, operands[len(affine_map(lower)[0]) :])
            steps = self._mixed(loop.numbers("step") or loop.numbers("steps"), [])
            bounds = [[max(lows)], [min(highs)], steps] if len(steps) == 1 else [lows, highs, steps]
        if len(set(map(len, bounds))) > 1 or min(bounds[2], default=1) < 1:
            raise UnknownError
        return [range(*each) for each in zip(*bounds, strict=True)]

    def _mixed(self, numbers: list[int | None], operands: list[Value]) -> list[int]:
        rest = iter(operands)
        return [self.number(next(rest)) if each is None else each for each in numbers]

    def _applied(self, text: str, operands: list[Value]) -> list[int]:
        names, expressions = _parsed(text)
        values = dict(zip(names, map(self.number, operands), strict=False))
        return [_evaluated(each, values) for each in expressions]


@lru_cache(maxsize=1024)
def _written_sizes(kind: str) -> list[str]:
    sizes = shaped(re.sub("^vector<", "tensor<", kind))[0] or []
    if not kind or "*" in sizes or re.match(r"vector<.*\[", kind):
        raise UnknownError
    return sizes


@lru_cache(maxsize=1024)
def _parsed(text: str) -> tuple[list[str], list[ast.expr]]:
    names, expressions = affine_map(re.sub("|".join(_SPELLINGS), lambda m: _SPELLINGS[m[0]], text))
    return names, [ast.parse(each, mode="eval").body for each in expressions]


def _evaluated(node: ast.expr, values: Mapping[str, int]) -> int:
    match node:
        case ast.Constant(int(number)):
            return number
        case ast.Name(name):
            return values[name]
        case ast.UnaryOp(ast.USub(), operand):
            return -_evaluated(operand, values)
        case ast.BinOp(left, op, right):
            return _OPERATORS[type(op)](_evaluated(left, values), _evaluated(right, values))
    raise UnknownError

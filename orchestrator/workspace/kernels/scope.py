"""The names in force for one size and dtype of a kernel, and the values written with them."""

import ast
import operator
import re
import sys
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import starmap
from pathlib import Path
from typing import Any

from orchestrator.schema.base import C_TYPES, DTYPE_BYTES, DType, Params, signless, with_params
from orchestrator.schema.errors import suggest
from orchestrator.schema.kernel import Source
from orchestrator.workspace.placeholders import fill
from orchestrator.workspace.words import text_of
from orchestrator.workspace.yaml.node import Node, quote
from orchestrator.workspace.yaml.validation import read_number

_INLINE_ASSEMBLY_OPERAND = re.compile(r"\d+(:\w+)?|:\w+")
_C_TOKENS = re.compile(r"[A-Za-z_]\w*( \w+)*|[-+]?\.?\d([eEpP][-+]|[\w.])*", re.ASCII)
_DTYPE_NAMES: dict[str, DType] = {dtype: dtype for dtype in DTYPE_BYTES}
_DTYPE_SYNONYMS: dict[str, DType] = {
    "half": "f16", "float": "f32", "double": "f64", "fp16": "f16", "fp32": "f32", "fp64": "f64",
    "float16": "f16", "float32": "f32", "float64": "f64", "int8": "i8", "uint8": "u8",
    "int16": "i16", "int32": "i32", "int64": "i64", "uint16": "u16", "uint32": "u32",
    "uint64": "u64", "bfloat16": "bf16",
}  # fmt: skip


@dataclass(frozen=True)
class Scope:
    params: Params = field(default_factory=dict)
    bound: dict[str, str] = field(default_factory=dict)
    """`T`, and the other names that the manifest's `dtypes` gives for this dtype."""

    def number(self, node: Node) -> int | float:
        text = self.word(node)
        with suppress(ValueError):
            text = repr(read_number(text))
        return self._evaluate(text, node)

    def whole_number(self, node: Node, least: int) -> int:
        number = self.number(node)
        if number != int(number) or number < least:
            raise node.error(f"{self.show(node)}. Give a whole number, {least} or more.")
        return int(number)

    def show(self, node: Node) -> str:
        """A value for a message, with the params that led to it."""
        used = {name: self.params[name] for name in self.params if name in str(node.value)}
        if not used:
            return f"found {node.description}"
        return with_params(f"{node.description} is {self.number(node)} with", used)

    def dtype(self, node: Node) -> DType:
        name = self.word(node)
        name = self.bound.get(name, name)
        if dtype := (_DTYPE_NAMES | _DTYPE_SYNONYMS).get(name.lower()):
            return dtype
        known = [*DTYPE_BYTES, *(key for key in self.bound if self.bound[key] in DTYPE_BYTES)]
        raise node.error(f"{quote(name)} is not a supported dtype. {suggest(name, known)}")

    def word(self, node: Node) -> str:
        return fill(text_of(node), node, lambda inside: self._value_of(inside, node))

    def filled(self, source: Source) -> Source:
        def fill_line(number: int, line: str) -> str:
            def value_of(inside: str) -> str:
                if "asm" in line and _INLINE_ASSEMBLY_OPERAND.fullmatch(inside):
                    return "${" + inside + "}"
                value = self._value_of(inside, at)
                return signless(value) if value in DTYPE_BYTES else value

            at = Node(line, path, number)
            return fill(line, at, value_of)

        if source.has_macros:
            return source
        path, lines = Path(source.path), enumerate(source.text.split("\n"), start=1)
        return source.model_copy(update={"text": "\n".join(starmap(fill_line, lines))})

    def macros(self) -> dict[str, str]:
        macros = {name: _literal(value) for name, value in self.params.items()}
        for name, value in self.bound.items():
            if value in _DTYPE_NAMES:
                macros[name] = C_TYPES[_DTYPE_NAMES[value]]
            elif _C_TOKENS.fullmatch(value):
                macros[name] = value
        return macros | ({f"DTYPE_{self.bound['T'].upper()}": "1"} if self.bound else {})

    def _value_of(self, inside: str, at: Node) -> str:
        inside = inside.strip()
        return self.bound[inside] if inside in self.bound else _literal(self._evaluate(inside, at))

    def _evaluate(self, text: str, at: Node) -> int | float:
        numbers = dict(self.params)
        for name, value in self.bound.items():
            with suppress(ValueError):
                numbers[name] = read_number(value)
        return evaluate(text, numbers, at)


def _literal(number: int | float) -> str:
    """MLIR and LLVM read `1.0e-05`, but not `1e-05`."""
    return re.sub(r"^(-?\d+)e", r"\1.0e", repr(number))


MAX_LENGTH = 200
MAX_EXPONENT = 64
MAX_INTEGER = 2**64

_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul,
    ast.Div: operator.truediv, ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod,
    ast.Pow: operator.pow, ast.USub: operator.neg, ast.UAdd: operator.pos,
}  # fmt: skip
_NOT_ARITHMETIC = "is not arithmetic. Use numbers, params, + - * / // % ** and parentheses."
_TOO_LARGE = "is too large. Keep whole numbers within 2**64, and exponents within 64."


def evaluate(text: str, names: Mapping[str, int | float], at: Node) -> int | float:
    """Parsed, never run. Exact over whole numbers, so `N / 3 * 3` is N."""
    if len(text) > MAX_LENGTH:
        raise at.error(f"an expression can have {MAX_LENGTH} characters. Shorten it.")
    try:
        value = _value(_parse(text), names)
    except KeyError as unknown:
        hint = suggest(unknown.args[0], names) if names else "Give a number, or add it to 'params'."
        raise at.error(f"there is no param {unknown}. {hint}") from None
    except ZeroDivisionError:
        raise at.error(f"{quote(text)} divides by zero. Change it or the params.") from None
    except OverflowError:
        raise at.error(f"{quote(text)} {_TOO_LARGE}") from None
    except (SyntaxError, ValueError):
        raise at.error(f"{quote(text)} {_NOT_ARITHMETIC}") from None
    return int(value) if isinstance(value, Fraction) and value.denominator == 1 else float(value)


def _parse(text: str) -> ast.expr:
    text = " ".join(text.split()).replace("×", "*").replace("−", "-")
    if not re.fullmatch(r"[\w.+\-*/%() ]+", text):
        raise ValueError(text)
    with warnings.catch_warnings(action="error"):
        return ast.parse(text, mode="eval").body


def _value(node: ast.expr, names: Mapping[str, int | float]) -> Fraction | float:
    match node:
        case ast.Constant(value=int() | float() as number) if not isinstance(number, bool):
            return _bounded(number)
        case ast.Name(id=name):
            return _bounded(names[name])
        case ast.UnaryOp(op=sign, operand=operand) if type(sign) in _OPERATORS:
            return _bounded(_OPERATORS[type(sign)](_value(operand, names)))
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            first, second = _value(left, names), _value(right, names)
            if isinstance(op, ast.Pow) and not -MAX_EXPONENT <= second <= MAX_EXPONENT:
                raise OverflowError
            return _bounded(_OPERATORS[type(op)](first, second))
    raise ValueError(node)


def _bounded(number: int | float | complex | Fraction) -> Fraction | float:
    if isinstance(number, complex):
        raise ValueError(number)
    if isinstance(number, float):
        if not abs(number) <= sys.float_info.max:
            raise OverflowError
        return number
    if max(abs(number.numerator), number.denominator) > MAX_INTEGER:
        raise OverflowError
    return Fraction(number)

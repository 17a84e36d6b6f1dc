"""Arithmetic and conditions over params. They are parsed, and never run."""

import ast
import operator
import re
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from fractions import Fraction
from functools import lru_cache
from itertools import pairwise
from typing import Any

from orchestrator.schema.base import Value
from orchestrator.schema.errors import suggest
from orchestrator.workspace.yaml.node import Node, quote

Names = Mapping[str, Value]

MAX_LENGTH = 200
MAX_EXPONENT = 64
MAX_INTEGER = 2**64

_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul,
    ast.Div: operator.truediv, ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod,
    ast.Pow: operator.pow, ast.USub: operator.neg, ast.UAdd: operator.pos,
}  # fmt: skip
_COMPARISONS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le,
    ast.Gt: operator.gt, ast.GtE: operator.ge,
}  # fmt: skip
_TYPOGRAPHY = str.maketrans({"×": "*", "−": "-", "≤": "<=", "≥": ">=", "≠": "!="})
_ARITHMETIC, _CONDITION = r"[\w.+\-*/%() ]+", r"[^#]+"
_NO_CONDITION = (
    "is no condition. Compare with == != < <= > >=, join with and, or and not, and put a word in "
    "quotes, as in N % TILE == 0 or ORDER != 'mn'."
)
_NOT_ARITHMETIC = "is not arithmetic. Use numbers, params, + - * / // % ** and parentheses."
_TOO_LARGE = "is too large. Keep whole numbers within 2**64, and exponents within 64."


class _WordError(Exception):
    """A param that is a word stands where a number must."""


def evaluate(text: str, names: Names, at: Node) -> int | float:
    """Exact over whole numbers, so `N / 3 * 3` is N."""
    with _explained(text, names, at, _NOT_ARITHMETIC):
        value = _value(_parse(text, _ARITHMETIC), names)
    return int(value) if isinstance(value, Fraction) and value.denominator == 1 else float(value)


def holds(text: str, names: Names, at: Node) -> bool:
    with _explained(text, names, at, _NO_CONDITION):
        return _truth(_parse(text, _CONDITION), names)


@contextmanager
def _explained(text: str, names: Names, at: Node, malformed: str) -> Iterator[None]:
    if len(text) > MAX_LENGTH:
        raise at.error(f"an expression can have {MAX_LENGTH} characters. Shorten it.")
    try:
        yield
    except KeyError as unknown:
        hint = suggest(unknown.args[0], names) if names else "Give a number, or add it to 'params'."
        raise at.error(f"there is no param {unknown}. {hint}") from None
    except _WordError as name:
        word = quote(str(names[str(name)]))
        raise at.error(f"{name} is the word {word}, and this needs a number. Change one.") from None
    except ZeroDivisionError:
        raise at.error(f"{quote(text)} divides by zero. Change it or the params.") from None
    except OverflowError:
        raise at.error(f"{quote(text)} {_TOO_LARGE}") from None
    except (SyntaxError, ValueError):
        raise at.error(f"{quote(text)} {malformed}") from None


@lru_cache(maxsize=1024)
def _parse(text: str, allowed: str) -> ast.expr:
    text = " ".join(text.split()).translate(_TYPOGRAPHY)
    if not re.fullmatch(allowed, text):
        raise ValueError(text)
    with warnings.catch_warnings(action="error"):
        return ast.parse(text, mode="eval").body


def _truth(node: ast.expr, names: Names) -> bool:
    match node:
        case ast.BoolOp(op=op, values=parts):
            return (all if isinstance(op, ast.And) else any)(_truth(p, names) for p in parts)
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            return not _truth(operand, names)
        case ast.Compare(left=left, ops=ops, comparators=others):
            sides = zip(ops, pairwise([left, *others]), strict=True)
            return all(_compare(op, first, second, names) for op, (first, second) in sides)
    raise ValueError(node)


def _compare(op: ast.cmpop, first: ast.expr, second: ast.expr, names: Names) -> bool:
    if type(op) not in _COMPARISONS:
        raise ValueError(op)
    read = _word_or_value if isinstance(op, ast.Eq | ast.NotEq) else _value
    return bool(_COMPARISONS[type(op)](read(first, names), read(second, names)))


def _word_or_value(node: ast.expr, names: Names) -> Fraction | Value:
    match node:
        case ast.Constant(value=str() as word):
            return word
        case ast.Name(id=name):
            return names[name]
    return _value(node, names)


def _value(node: ast.expr, names: Names) -> Fraction | float:
    match node:
        case ast.Constant(value=int() | float() as number) if not isinstance(number, bool):
            return _bounded(number)
        case ast.Name(id=name):
            if isinstance(value := names[name], str):
                raise _WordError(name)
            return _bounded(value)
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

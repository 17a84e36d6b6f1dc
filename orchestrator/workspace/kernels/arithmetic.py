"""Bounded arithmetic over named numbers. The text is parsed, never run."""

import ast
import operator
import re
import sys
import warnings
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any

from orchestrator.schema.errors import suggest
from orchestrator.workspace.yaml.node import Node, quote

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
    """Exact over whole numbers, so `N / 3 * 3` is N. Only a float or a fraction gives a float."""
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

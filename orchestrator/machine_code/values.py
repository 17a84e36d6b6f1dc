"""Integers that are known only in part: polynomials over unknowns."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, get_args

Kind = Literal["argument", "stack", "result", "function", "test", "join", "carried", "iteration"]


@dataclass(eq=False)
class Unknown:
    """A symbol that stands for a value which is not known.

    A `result` is whatever an instruction gave; a `function` depends on its `inputs` alone, and so
    does a `test`, which is not 0 if the sign of its input is among those in its `name`. Where paths
    meet there is a `join`, or at the top of a loop a `carried` value.
    """

    kind: Kind
    name: object
    block: tuple[str, int] | None = None
    """Where it gets its value: a function and a position in it."""
    inputs: tuple["Value", ...] = ()


Product = tuple[Unknown, ...]


@dataclass(frozen=True)
class Value:
    """A polynomial over unknowns, in 64-bit arithmetic."""

    constant: int = 0
    terms: frozenset[tuple[Product, int]] = field(default=frozenset())

    @staticmethod
    def of(unknown: Unknown) -> "Value":
        return Value(0, frozenset({((unknown,), 1)}))

    @property
    def number(self) -> int | None:
        return None if self.terms else self.constant

    @property
    def unknowns(self) -> set[Unknown]:
        return {unknown for product, _ in self.terms for unknown in product}

    @property
    def factors(self) -> dict[Product, int]:
        return {**dict(self.terms), (): self.constant}

    def __bool__(self) -> bool:
        return bool(self.constant or self.terms)

    def __add__(self, other: "Value") -> "Value":
        if not (self.terms and other.terms):
            return Value(self.constant + other.constant, self.terms or other.terms)
        return _sum([*self.factors.items(), *other.factors.items()])

    def __sub__(self, other: "Value") -> "Value":
        return self + other * Value(-1)

    def __mul__(self, other: "Value") -> "Value":
        return _sum(
            (tuple(sorted(left + right, key=id)), first * second)
            for left, first in self.factors.items()
            for right, second in other.factors.items()
        )

    def replaced(self, replace: Callable[[Unknown], "Value"]) -> "Value":
        total = Value(self.constant)
        for product, factor in self.terms:
            term = Value(factor)
            for unknown in product:
                term *= replace(unknown)
            total += term
        return total

    def at(self, known: Mapping[Unknown, "Value"]) -> "Value":
        """Returns the value with these unknowns substituted."""
        return self.replaced(lambda unknown: known.get(unknown, Value.of(unknown)))

    def sources(self, through: Collection[Kind] = get_args(Kind)) -> set[Unknown]:
        """Returns its unknowns, and the inputs of those whose kind is in `through`, recursively."""
        found: set[Unknown] = set()
        pending = list(self.unknowns)
        while pending:
            if (unknown := pending.pop()) not in found:
                found.add(unknown)
                inputs = unknown.inputs if unknown.kind in through else ()
                pending += [each for value in inputs for each in value.unknowns]
        return found


def _sum(terms: Iterable[tuple[Product, int]]) -> Value:
    total: dict[Product, int] = {}
    for product, factor in terms:
        total[product] = total.get(product, 0) + factor
    wrapped = {key: (factor + (1 << 63)) % (1 << 64) - (1 << 63) for key, factor in total.items()}
    constant = wrapped.pop((), 0)
    return Value(constant, frozenset(term for term in wrapped.items() if term[1]))

"""A manifest's `space` and `where`: the values that `orch tune` may give its params."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import islice

from orchestrator.schema.base import DType, Model, Params, Value
from orchestrator.schema.errors import suggest
from orchestrator.workspace.params.scope import Scope
from orchestrator.workspace.params.values import conformed, fits, read_value
from orchestrator.workspace.yaml.node import Node, quote
from orchestrator.workspace.yaml.validation import validated

MAX_VALUES = 10_000
"""Of one param."""

Axes = Mapping[str, tuple[Value, ...]]
ScopeOf = Callable[[Params, DType | None], Scope]


@dataclass(frozen=True)
class Space:
    at: Node
    """For messages."""
    axes: Axes = field(default_factory=dict)
    conditions: tuple[Node, ...] = ()
    scope_of: ScopeOf = lambda params, dtype: Scope(params)

    def admits(self, params: Params, dtype: DType | None) -> bool:
        return not self.conditions or all(map(self.scope_of(params, dtype).holds, self.conditions))


class _Range(Model):
    low: Node
    high: Node
    step: Node | None = None
    factor: Node | None = None


def read_axes(entries: dict[str, Node], defaults: Params) -> Axes:
    return {name: _axis(name, node, defaults) for name, node in entries.items()}


def _axis(name: str, node: Node, defaults: Params) -> tuple[Value, ...]:
    if name not in defaults:
        hint = suggest(name, defaults) if defaults else ""
        raise node.error(f"there is no param {quote(name)}. Give its default in 'params'. {hint}")
    given = _range(node) if isinstance(node.value, dict) else map(read_value, node.items)
    if not 0 < len(values := list(islice(given, MAX_VALUES + 1))) <= MAX_VALUES:
        raise node.error(f"give 1 to {MAX_VALUES:,} values. A range may have a 'step' or 'factor'.")
    for value in values:
        if not fits(value, defaults[name]):
            raise node.error(
                f"{quote(str(value))} is a word, and the default is a number. Give a list of "
                "numbers, as in [8, 16], or a range, as in {low: 1, high: 8}."
            )
    return tuple(dict.fromkeys(conformed(value, defaults[name]) for value in values))


def _range(node: Node) -> Iterator[Value]:
    """With both ends."""
    written = validated(node, _Range)
    value, high, step, factor = (
        Fraction(str(Scope().number(part))) if part else Fraction(1)
        for part in (written.low, written.high, written.step, written.factor)
    )
    if written.factor and (written.step or factor <= 1 or value <= 0):
        raise written.factor.error("give a factor above 1, with a 'low' above 0 and no 'step'.")
    if step <= 0 or high < value:
        raise node.error("this range is empty. Give 'low' up to 'high', and a 'step' above 0.")
    if not (written.step or written.factor) and (value.denominator, high.denominator) != (1, 1):
        raise node.error("its ends are not whole numbers. Give a 'step' or a 'factor' too.")
    while value <= high:
        yield int(value) if value.denominator == 1 else float(value)
        value = value * factor if written.factor else value + step

"""Carries --batch and --resolution past the literal sizes that an exporter wrote into a graph."""

import math
from dataclasses import replace
from fractions import Fraction

from onnx import helper

from orchestrator.networks.graph.nodes import Graph, Node, Value
from orchestrator.networks.graph.operators import plain_node
from orchestrator.networks.models import Shape


def rescaled_shape(node: Node, values: dict[str, Value], before: Graph) -> Shape | None:
    """The result of a Reshape or Resize whose input has changed while its target has not."""
    slot = {"Reshape": 1, "Resize": 3}.get(node.op, len(node.inputs))
    if slot >= len(node.inputs) or not (target := node.inputs[slot]):
        return None
    change = _change(node, values, before)
    literal = _numbers(values[target])
    if not (change and literal and literal == _numbers(before.values[target])):
        return None
    old, new, result = change
    sizes = [Fraction(size) for size in result]
    for axis in (axis for axis in range(len(old)) if old[axis] != new[axis]):
        follower = axis if node.op == "Resize" else _follower(axis, old, result, literal)
        sizes[follower] *= Fraction(new[axis], old[axis])
    return tuple(map(int, sizes)) if all(size.denominator == 1 for size in sizes) else None


def with_global_window(node: Node, values: dict[str, Value], before: Graph) -> Node:
    """Older exporters write a global pool as one whose window happens to cover the map."""
    if node.exported.op_type == "AveragePool" and (change := _change(node, values, before)):
        old, new, result = change
        if old[2:] != new[2:] and set(result[2:]) == {1}:
            proto = helper.make_node("GlobalAveragePool", node.inputs, node.outputs)
            return replace(plain_node(proto), name=node.name)
    return node


def _numbers(value: Value) -> list[int]:
    return [] if value.data is None else [int(number) for number in value.data.flat]


def _change(
    node: Node, values: dict[str, Value], before: Graph
) -> tuple[Shape, Shape, Shape] | None:
    """If the first input has changed: its old and new shapes, and the old result's."""
    if node.outputs[0] not in before.values:
        return None
    old, new = before.values[node.inputs[0]].shape, values[node.inputs[0]].shape
    result = before.values[node.outputs[0]].shape
    if old and new and result and old != new and len(old) == len(new) and 0 not in old:
        return old, new, result
    return None


def _follower(axis: int, old: Shape, result: Shape, target: list[int]) -> int:
    """The axis of a reshaped tensor in which an axis of the original begins."""
    ahead = math.prod(old[:axis])
    starts = [at for at in range(len(result)) if math.prod(result[:at]) == ahead]
    if axis == 0:
        return 0
    if old[axis] == 1:
        # It may have stayed, or joined either neighbour.
        stayed = [at for at in starts if result[at] == 1]
        open_ended = [at for at, size in enumerate(target) if size == -1]
        return next(iter(stayed or open_ended or starts), len(result) - 1)
    covering = (at for at in range(len(result)) if math.prod(result[: at + 1]) > ahead)
    return next(covering, len(result) - 1)

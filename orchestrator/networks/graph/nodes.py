"""The nodes and values of a graph, and the order in which the nodes can run."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import onnx
from numpy.typing import NDArray

from orchestrator.networks.models import Shape


class GraphError(Exception):
    """The graph contradicts itself. The message lacks the file's name and the next step."""


@dataclass(frozen=True)
class Node:
    """An operator as plain ONNX: a QLinearConv is a Conv here, with no scales among its inputs."""

    name: str
    op: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, Any]
    exported: onnx.NodeProto

    def __str__(self) -> str:
        return f"{self.exported.op_type} '{self.name}'"


@dataclass(frozen=True)
class Value:
    type: int
    shape: Shape | None
    is_constant: bool
    """It does not depend on the contents of the model's inputs."""
    data: NDArray[Any] | None = None
    """Kept only for small constants, from which shapes are computed."""


@dataclass(frozen=True)
class Graph:
    """A graph with every shape worked out that can be."""

    nodes: list[Node]
    values: dict[str, Value]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    stored: tuple[str, ...] = ()
    """The values that the file holds, and not an operator computes."""

    def shape(self, name: str) -> Shape:
        shape = self.values[name].shape
        assert shape is not None
        return shape

    def activations(self, node: Node) -> list[str]:
        return [name for name in node.inputs if name and not self.values[name].is_constant]


def is_small(shape: Shape | None) -> bool:
    return shape is not None and math.prod(shape) <= 64


def in_order(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """The file's own order where that is valid. FP16 converters append their casts at the end."""
    produced = {name for node in graph.node for name in node.output if name}
    missing = [{*node.input, *captured(node)} & produced for node in graph.node]
    readers = defaultdict(list)
    for number, names in enumerate(missing):
        for name in names:
            readers[name].append(number)
    ready = [number for number, names in enumerate(missing) if not names]
    ordered = []
    while ready:
        node = graph.node[heapq.heappop(ready)]
        ordered.append(node)
        for name in node.output:
            for number in readers.pop(name, ()):
                missing[number].remove(name)
                if not missing[number]:
                    heapq.heappush(ready, number)
    if len(ordered) < len(graph.node):
        raise GraphError("its operators form a cycle")
    return ordered


def captured(node: onnx.NodeProto) -> Iterator[str]:
    """The outer values that the bodies of an If, Loop or Scan read."""
    for body in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
        own = {value.name for value in body.input} | {value.name for value in body.initializer}
        own.update(name for inner in body.node for name in inner.output)
        for inner in body.node:
            yield from (name for name in (*inner.input, *captured(inner)) if name not in own)

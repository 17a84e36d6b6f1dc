"""Cuts a graph into steps: generated layers with what fuses into them, and runs of the rest."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from itertools import groupby
from math import prod

import numpy as np
from onnx import NodeProto, TensorProto, helper

from orchestrator.kinds.model.mlir.layout import VIEW, Flow, Geometry
from orchestrator.networks.graph.nodes import Value
from orchestrator.networks.models import ConvGeometry, MatMulGeometry, PoolGeometry

Border = tuple[int, int, int, int]
"""Top, left, bottom and right."""
NO_BORDER: Border = (0, 0, 0, 0)


@dataclass
class Layer:
    """A convolution, product or pool that orch generates, with what is fused into it."""

    name: str
    geometry: Geometry
    ops: list[str]
    image: str
    weights: str | None
    bias: str | None
    output: str
    residual: str | None = None
    limits: tuple[float | None, float | None] = (None, None)
    is_padded: bool = False
    """Whether an earlier step has made `image` with its padding."""

    @property
    def inputs(self) -> list[str]:
        return [*filter(None, (self.image, self.weights, self.bias, self.residual))]

    @property
    def outputs(self) -> list[str]:
        return [self.output]

    @property
    def pads(self) -> Border:
        """The padding that it reads around its image, if it is a convolution."""
        if not isinstance(self.geometry, ConvGeometry) or self.is_padded:
            return NO_BORDER
        (top, left), (bottom, right) = (
            (0, *each)[-2:]
            for each in (self.geometry.window.pads_begin, self.geometry.window.pads_end)
        )
        return top, left, bottom, right


@dataclass
class Glue:
    """A run of other operators between layers, which torch-mlir imports."""

    nodes: list[NodeProto]
    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return str(self.nodes[-1].name)

    @property
    def ops(self) -> list[str]:
        return [node.op_type for node in self.nodes]


class Partition:
    def __init__(self, flow: Flow, results: tuple[str, ...]) -> None:
        self.flow, self.results = flow, results
        self.borders: dict[str, Border] = {}
        """The border of zeros that each image's producer leaves as its readers' padding."""
        self._roots: dict[str, str] = {}
        for node in flow.nodes:
            if node.op_type == VIEW:
                self._roots[node.output[0]] = self.root(node.input[0])
        self._nodes = [node for node in flow.nodes if node.op_type != VIEW]
        self._made_at = {name: at for at, node in enumerate(self._nodes) for name in node.output}
        self._readers: dict[str, list[int]] = defaultdict(list)
        for at, node in enumerate(self._nodes):
            for name in filter(None, node.input):
                self._readers[self.root(name)].append(at)
        self.steps = self._grouped(self._padded(self._fused()))

    def root(self, name: str) -> str:
        """Returns the value whose bytes this one is a view of, or else its own name."""
        return self._roots.get(name, name)

    def _is_result(self, root: str) -> bool:
        return root in map(self.root, self.results)

    def _fused(self) -> list[Layer | NodeProto]:
        parts: list[Layer | NodeProto] = []
        absorbed: set[int] = set()
        for at, node in enumerate(self._nodes):
            if not (geometry := self.flow.geometries.get(node.output[0])):
                if at not in absorbed:
                    parts.append(node)
                continue
            is_pool = isinstance(geometry, PoolGeometry)
            image, weights, bias = [*node.input[: 1 if is_pool else 3], "", ""][:3]
            layer = Layer(
                node.name,
                geometry,
                [node.op_type],
                image,
                weights or None,
                bias or None,
                node.output[0],
            )
            while not is_pool and (taken := self._absorb(layer, at)) is not None:
                absorbed.add(taken)
            parts.append(layer)
        return parts

    def _absorb(self, layer: Layer, at: int) -> int | None:
        """Fuses the only reader of the layer's output into it, if it can. Returns its position."""
        readers = self._readers[layer.output]
        if len(readers) != 1 or self._is_result(layer.output) or layer.limits != (None, None):
            return None
        node = self._nodes[readers[0]]
        mine = next(name for name in node.input if self.root(name) == layer.output)
        others = [name for name in node.input if name != mine]
        if node.domain not in ("", "ai.onnx") or self.flow.shape(node.output[0]) != self.flow.shape(
            mine
        ):
            return None
        if node.op_type == "Add" and self._made_at.get(self.root(others[0]), -1) < at:
            if not self._add(layer, mine, others[0]):
                return None
        elif (limits := self._limits(node, mine)) is not None:
            layer.limits = limits
        else:
            return None
        layer.ops.append(node.op_type)
        layer.output = node.output[0]
        self._made_at[layer.output] = at
        return readers[0]

    def _add(self, layer: Layer, mine: str, other: str) -> bool:
        shape, own = self.flow.shape(other), self.flow.shape(mine)
        is_product = isinstance(layer.geometry, MatMulGeometry)
        filters = layer.geometry.output_shape[-1 if is_product else 1]
        if not layer.bias and prod(shape) == filters and shape[-1:] == own[-1:] == (filters,):
            layer.bias = other
        elif not layer.residual and shape == own:
            layer.residual = other
        else:
            return False
        return True

    def _limits(self, node: NodeProto, mine: str) -> tuple[float | None, float | None] | None:
        if node.op_type == "Relu":
            return 0.0, None
        if node.op_type != "Clip" or node.input[0] != mine:
            return None
        given = [
            self.flow.values[name].data if name else None for name in (*node.input[1:], "", "")
        ]
        if any(name and data is None for name, data in zip(node.input[1:], given, strict=False)):
            return None
        low, high = (None if data is None else float(data.item()) for data in given[:2])
        return low, high

    def _padded(self, parts: list[Layer | NodeProto]) -> list[Layer | NodeProto]:
        """Gives each layer its padding: a border that its image's producer leaves, or a copy."""
        layers = [part for part in parts if isinstance(part, Layer)]
        for producer in layers:
            readers = [each for each in layers if producer.output in (each.image, each.residual)]
            if readers and self._can_have_border(producer, readers):
                pads = (each.pads for each in readers if each.image == producer.output)
                top, left, bottom, right = map(max, zip(NO_BORDER, *pads, strict=True))
                self.borders[producer.output] = top, left, bottom, right
        padded: list[Layer | NodeProto] = []
        for part in parts:
            if isinstance(part, Layer) and any(part.pads) and part.image not in self.borders:
                padded.append(self._pad(part))
            padded.append(part)
        return padded

    def _can_have_border(self, producer: Layer, readers: list[Layer]) -> bool:
        def is_image_of(layer: Layer) -> bool:
            whole = layer.geometry.output_shape
            return len(whole) == 4 and self.flow.shape(layer.output) == (
                whole[0],
                *whole[2:],
                whole[1],
            )

        uses = sum((each.image, each.residual).count(producer.output) for each in readers)
        return (
            not isinstance(producer.geometry, MatMulGeometry)
            and all(isinstance(each.geometry, ConvGeometry) for each in readers)
            and all(map(is_image_of, (producer, *readers)))
            and uses == len(self._readers[producer.output])
            and not self._is_result(producer.output)
        )

    def _pad(self, layer: Layer) -> NodeProto:
        assert isinstance(layer.geometry, ConvGeometry)
        window, values = layer.geometry.window, self.flow.values
        before, after = (0, *window.pads_begin, 0), (0, *window.pads_end, 0)
        name, amounts = (f"{layer.output} ({each})" for each in ("padded image", "padding"))
        shape = tuple(map(sum, zip(before, self.flow.shape(layer.image), after, strict=True)))
        values[name] = replace(values[layer.image], shape=shape, data=None)
        values[amounts] = Value(
            TensorProto.INT64, (2 * len(shape),), True, np.array(before + after)
        )
        node = helper.make_node("Pad", [layer.image, amounts], [name], f"{layer.name} (padding)")
        layer.image, layer.is_padded = name, True
        return node

    def _grouped(self, parts: list[Layer | NodeProto]) -> list[Layer | Glue]:
        steps: list[Layer | Glue] = []
        for is_layer, run in groupby(parts, lambda part: isinstance(part, Layer)):
            own = list(run)
            steps += own if is_layer else [Glue(own)]  # type: ignore[arg-type]
        needed = set(map(self.root, self.results))
        for step in reversed(steps):
            if isinstance(step, Glue):
                made = dict.fromkeys(name for node in step.nodes for name in node.output if name)
                read = dict.fromkeys(name for node in step.nodes for name in node.input if name)
                step.outputs = [name for name in made if name in needed]
                step.inputs = [
                    name
                    for name in read
                    if self.root(name) not in made
                    and self.flow.values[self.root(name)].data is None
                ]
            needed.update(map(self.root, step.inputs))
        return [step for step in steps if step.outputs]

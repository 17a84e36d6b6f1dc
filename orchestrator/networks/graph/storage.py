"""Which buffer holds each value, and in what type.

A QDQ graph is written in floats, with a quantise and a dequantise round every operator. Runtimes
fold these into integer operators, so a value is counted in the type that it is stored in.
"""

import math
import re
from collections import defaultdict

from onnx import TensorProto

from orchestrator.networks.graph.nodes import Graph, Node
from orchestrator.networks.graph.operators import SHAPE_READERS, VIEWS
from orchestrator.networks.models import Tensor
from orchestrator.schema.base import DType

_ONNX_TYPES: dict[DType, str] = {
    "f16": "float16", "f32": "float", "f64": "double", "i8": "int8", "u8": "uint8",
    "i16": "int16", "i32": "int32", "i64": "int64",
}  # fmt: skip
_DTYPES = {name: dtype for dtype, name in _ONNX_TYPES.items()}
_UNNUMBERED_BITS = {"float": 32, "double": 64, "bool": 8}
_INDEX_TYPES = (TensorProto.INT64, TensorProto.BOOL)
_BEFORE_QUANTISING = {"Relu", "Clip", "BatchNormalization", *VIEWS}


class Storage:
    def __init__(self, graph: Graph, dtype: DType | None):
        self._graph = graph
        self._dtype = dtype
        self._readers: dict[str, list[Node]] = defaultdict(list)
        for node in graph.nodes:
            for name in node.inputs if node.op not in SHAPE_READERS else ():
                self._readers[name].append(node)
        self._types = {name: value.type for name, value in graph.values.items()}
        self._buffers: dict[str, str] = {}
        for node in graph.nodes:
            self._place(node)

    def is_view(self, node: Node) -> bool:
        return node.outputs[0] in self._buffers

    def is_used(self, name: str) -> bool:
        return bool(name and self._readers[name]) or name in self._graph.outputs

    def buffer(self, name: str) -> str:
        return self._buffers.get(name, name)

    def tensor(self, name: str, most_elements: int | None = None) -> Tensor:
        type, shape = self._types[name], self._graph.shape(name)
        type_name = TensorProto.DataType.Name(type).lower()
        is_ids = type == TensorProto.INT32 and self.buffer(name) in self._graph.inputs
        if self._dtype and type not in _INDEX_TYPES and not is_ids:
            type_name = _ONNX_TYPES[self._dtype]
        elements = math.prod(shape)
        if most_elements is not None:
            elements = min(elements, most_elements)
        return Tensor(
            name=self.buffer(name),
            shape=shape,
            type=type_name,
            elements=elements,
            size_bytes=-(-elements * _bits(type_name) // 8),
        )

    def _place(self, node: Node) -> None:
        if not (node.inputs and node.inputs[0] and node.outputs[0]):
            return
        source, result = node.inputs[0], node.outputs[0]
        is_folded = (
            node.op in VIEWS
            or (node.op == "DequantizeLinear" and result not in self._graph.outputs)
            or (node.op == "QuantizeLinear" and self._types[source] == self._types[result])
        )
        if is_folded:
            self._buffers[result] = self.buffer(source)
        if is_folded or node.op == "Transpose":
            self._types[result] = self._types[source]
        else:
            for name in filter(None, node.outputs):
                self._types[name] = self._quantised_type(name) or self._types[name]

    def _quantised_type(self, name: str) -> int | None:
        """The type that a value is quantised to at once, if that is its only use."""
        readers = self._readers[name]
        while len(readers) == 1 and readers[0].op in _BEFORE_QUANTISING:
            if name in self._graph.outputs:
                return None
            name = readers[0].outputs[0]
            readers = self._readers[name]
        if name in self._graph.outputs or {node.op for node in readers} != {"QuantizeLinear"}:
            return None
        return self._types[readers[0].outputs[0]]


def arithmetic_type(operands: list[Tensor]) -> DType:
    """Integers only if every operand is one: weights quantised alone are widened before use."""
    floats = [each for each in operands if "int" not in each.type and each.type != "bool"]
    widest = max((each.type for each in floats or operands), key=_bits, default="float")
    if widest in _DTYPES:
        return _DTYPES[widest]
    by_width: dict[int, DType] = {16: "i16", 32: "i32", 64: "i64"}
    return "f16" if floats else by_width.get(_bits(widest), "i8")


def _bits(type_name: str) -> int:
    """Strings, which have no width, count as nothing."""
    number = re.search(r"\d+", type_name)
    return int(number[0]) if number else _UNNUMBERED_BITS.get(type_name, 0)

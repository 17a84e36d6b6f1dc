"""The shapes of a model's inputs, once symbols, --batch and --resolution are filled in."""

import re
import shlex
from collections import defaultdict

from onnx import GraphProto, ValueInfoProto

from orchestrator.networks.graph.nodes import in_order
from orchestrator.networks.graph.operators import plain_node
from orchestrator.networks.models import Shape, WhatIf
from orchestrator.schema.errors import InputError, suggest

Dims = list[int | str]

_TAKE_WEIGHTS = {"Conv", "ConvTranspose", "Gemm", "MatMul", "BatchNormalization", "PRelu"}
_MOST_IMAGE_CHANNELS = 4


def declared_dims(value: ValueInfoProto) -> Dims | None:
    """A dimension with neither size nor name is called after its place, such as `image.2`."""
    if not value.type.tensor_type.HasField("shape"):
        return None
    return [
        dim.dim_value if dim.dim_value > 0 else dim.dim_param.strip("?") or f"{value.name}.{axis}"
        for axis, dim in enumerate(value.type.tensor_type.shape.dim)
    ]


def data_inputs(name: str, graph: GraphProto) -> dict[str, Dims]:
    """Leaves out weights: old files list them as inputs, and so do exports without parameters."""
    stored = {tensor.name for tensor in graph.initializer}
    stored.update(tensor.values.name for tensor in graph.sparse_initializer)
    given = {value.name: declared_dims(value) for value in graph.input if value.name not in stored}
    as_weight = defaultdict(list)
    fed = set(given)
    for node in map(plain_node, in_order(graph)):
        if fed.intersection(node.inputs):
            fed.update(filter(None, node.outputs))
        for slot, source in enumerate(node.inputs):
            is_batched = node.op == "MatMul" and len(given.get(source) or ()) > 2
            meets_data = slot > 0 and node.inputs[0] in fed
            as_weight[source].append(meets_data and node.op in _TAKE_WEIGHTS and not is_batched)
    inputs = {}
    for source, dims in given.items():
        if dims is None:
            raise InputError(
                f"{name}: input '{source}' is not a tensor with a shape. Export it with one."
            )
        is_fixed = all(isinstance(dim, int) for dim in dims)
        if not (is_fixed and as_weight[source] and all(as_weight[source])):
            inputs[source] = dims
    return inputs


def input_shapes(
    name: str, inputs: dict[str, Dims], what_if: WhatIf
) -> tuple[dict[str, Shape], dict[str, int]]:
    """The shapes, and the size of each symbol."""
    symbols = list(dict.fromkeys(d for dims in inputs.values() for d in dims if isinstance(d, str)))
    for symbol in what_if.dims:
        if symbol not in symbols:
            hint = suggest(symbol, symbols)
            raise InputError(
                f"--dim or --param {symbol}: {name} has no such symbolic dimension. {hint}"
            )
    batch_axes = _batch_axes(inputs)
    asked = dict.fromkeys(batch_axes, what_if.batch) if what_if.batch else {}
    if what_if.batch and not asked:
        raise InputError(f"--batch: no input of {name} has a batch dimension. Use --dim instead.")
    if what_if.resolution:
        asked |= _image_sizes(name, inputs, what_if.resolution)

    sizes: dict[str, int] = {}
    for (source, axis), size in (dict.fromkeys(batch_axes, 1) | asked).items():
        if isinstance(dim := inputs[source][axis], str):
            sizes[dim] = size
            if (source, axis) in asked and what_if.dims.get(dim, size) != size:
                raise InputError(f"--dim {dim}: another option sets it to {size}. Give only one.")
    sizes |= what_if.dims
    if unset := [symbol for symbol in symbols if symbol not in sizes]:
        raise _unset_error(name, inputs, unset)
    shapes = {
        source: tuple(
            asked.get((source, axis), sizes[dim] if isinstance(dim, str) else dim)
            for axis, dim in enumerate(dims)
        )
        for source, dims in inputs.items()
    }
    return shapes, sizes


def _batch_axes(inputs: dict[str, Dims]) -> list[tuple[str, int]]:
    """The axes that say so; failing that the first, unless its name says that it is a length."""
    first = next((dims[0] for dims in inputs.values() if len(dims) > 1), None)
    axes = []
    for source, dims in inputs.items():
        if named := [axis for axis, dim in enumerate(dims) if "batch" in str(dim).lower()]:
            axes.append((source, named[0]))
        elif dims and not re.search("seq|len|time|frame|token|sample", str(dims[0]).lower()):
            is_anonymous = re.fullmatch(r"unk__\d+|.*\.0", str(dims[0])) and len(dims) > 1
            if dims[0] == first or is_anonymous:
                axes.append((source, 0))
    return axes


def _image_axes(dims: Dims) -> tuple[int, ...]:
    if len(dims) != 4:
        return ()
    second, last = (isinstance(d, int) and d <= _MOST_IMAGE_CHANNELS for d in (dims[1], dims[3]))
    return (1, 2) if last and not second else (2, 3)


def _image_sizes(
    name: str, inputs: dict[str, Dims], resolution: tuple[int, int]
) -> dict[tuple[str, int], int]:
    images = {source: dims for source, dims in inputs.items() if _image_axes(dims)}
    if not images:
        raise InputError(
            f"--resolution: no input of {name} is an image with four dimensions. "
            "Set other sizes with --dim NAME=SIZE."
        )
    extents = {source: [dims[a] for a in _image_axes(dims)] for source, dims in images.items()}
    first = next(iter(extents.values()))
    return {
        (source, axis): size
        for source, dims in images.items()
        if extents[source] == first
        for axis, size in zip(_image_axes(dims), resolution, strict=True)
    }


def _unset_error(name: str, inputs: dict[str, Dims], unset: list[str]) -> InputError:
    source, dims = next((source, dims) for source, dims in inputs.items() if unset[0] in dims)
    flags = " ".join(f"--dim {shlex.quote(f'{symbol}=SIZE')}" for symbol in unset)
    if set(unset) <= {dims[axis] for axis in _image_axes(dims)}:
        flags = f"--resolution SIZE, or {flags}"
    return InputError(
        f"{name}: input '{source}' has the shape {' × '.join(map(str, dims))}, and the file gives "
        f"no size for {', '.join(unset)}. Add {flags}"
    )

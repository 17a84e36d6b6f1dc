"""A model's inputs: the user's own from an `.npz` file, or seeded ones that it can take."""

import zipfile
from pathlib import Path
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray
from onnx import GraphProto, helper

from orchestrator.networks.graph.inputs import Dims, declared_dims, input_shapes
from orchestrator.networks.graph.operators import VIEWS
from orchestrator.networks.models import Shape, WhatIf
from orchestrator.schema.errors import InputError, suggest

Feeds = dict[str, NDArray[Any]]


def feeds_for(source: str, graph: GraphProto, what_if: WhatIf, path: Path | None) -> Feeds:
    """Returns the inputs in the graph's order. One that the file lacks is seeded."""
    stored = {tensor.name for tensor in graph.initializer}
    inputs = {value.name: value for value in graph.input if value.name not in stored}
    declared: dict[str, Dims] = {}
    for name, value in inputs.items():
        if (dims := declared_dims(value)) is None:
            raise InputError(
                f"{source}: input '{name}' is not a tensor with a shape. Export it with one."
            )
        declared[name] = dims
    given = _read(path, source, list(inputs)) if path else {}
    sizes = dict(what_if.dims)
    for name, array in given.items():
        if not _fits(declared[name], array.shape, sizes):
            wanted = " × ".join(str(sizes.get(str(dim), dim)) for dim in declared[name])
            raise InputError(
                f"{path}: '{name}' has the shape {list(array.shape)}, and {source} takes "
                f"{wanted or 'a scalar'}. Save it so."
            )
    shapes = input_shapes(source, declared, what_if.model_copy(update={"dims": sizes}))[0]
    feeds = {}
    for name, value in inputs.items():
        kind = helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
        if kind.kind not in "biuf":
            raise InputError(f"{source}: input '{name}' is of {kind}. Engines take numbers alone.")
        own = given[name] if name in given else _seeded(name, shapes[name], kind, graph)
        feeds[name] = own.astype(kind)
        if kind.kind != "f" and not np.array_equal(feeds[name], own):
            raise InputError(f"{path}: {kind} cannot hold the values of '{name}'. Save it as that.")
    return feeds


def _read(path: Path, source: str, names: list[str]) -> Feeds:
    try:
        with np.load(path) as file:
            given = {name: file[name] for name in file.files}
    except (OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is no .npz file of arrays"
        raise InputError(
            f"{path}: cannot read it ({cause}). Write it with numpy.savez(FILE, {names[0]}=...)."
        ) from None
    for name, array in given.items():
        if name not in names:
            raise InputError(f"{path}: {source} has no input '{name}'. {suggest(name, names)}")
        if array.dtype.kind not in "biuf":
            raise InputError(f"{path}: '{name}' is of {array.dtype}. Save it as numbers.")
    return given


def _fits(dims: Dims, shape: Shape, sizes: dict[str, int]) -> bool:
    """Whether the shape fits the declared dimensions. It enters each symbol's size in `sizes`."""
    return len(dims) == len(shape) and all(
        size == (sizes.setdefault(dim, size) if isinstance(dim, str) else dim)
        for dim, size in zip(dims, shape, strict=True)
    )


def _seeded(name: str, shape: Shape, kind: np.dtype[Any], graph: GraphProto) -> NDArray[Any]:
    random = np.random.default_rng(crc32(name.encode()))
    if "mask" in name.lower() and shape:
        # The last eighth is padding, so that the mask matters.
        return np.broadcast_to(np.arange(shape[-1]) < shape[-1] - shape[-1] // 8, shape)
    if kind.kind == "f":
        return np.asarray(random.standard_normal(shape))
    if kind.itemsize == 1 and kind.kind != "b":
        return np.asarray(random.integers(np.iinfo(kind).min, np.iinfo(kind).max + 1, shape))
    return np.asarray(random.integers(0, _rows_for(name, graph), shape))


def _rows_for(name: str, graph: GraphProto) -> int:
    """Returns the rows of the smallest table that an integer input looks up, or else 2."""
    tables, same, rows = {t.name: t.dims for t in graph.initializer}, {name}, []
    for node in graph.node:
        if node.op_type in (*VIEWS, "Cast") and node.input[0] in same:
            same.add(node.output[0])
        elif node.op_type == "Gather" and node.input[1] in same and tables.get(node.input[0]):
            axis = next((each.i for each in node.attribute if each.name == "axis"), 0)
            rows.append(tables[node.input[0]][axis])
        elif node.op_type == "EmbedLayerNormalization" and node.input[0] in same:
            rows += tables.get(node.input[2], ())[:1]
    return int(min(rows, default=2))

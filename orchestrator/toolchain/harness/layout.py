"""Lays out a kernel's buffers, and works out its inputs and expected outputs."""

import zlib
from math import prod, sqrt
from typing import Literal

import numpy as np

from orchestrator.schema.base import DType, is_float
from orchestrator.schema.kernel import RETURNED, Buffer, Kernel, Scalar, Tolerance
from orchestrator.schema.layout import Layout, Output, Region
from orchestrator.toolchain.harness.data import NUMPY_TYPES, Array, initial_values, save_data
from orchestrator.toolchain.harness.reference import OutputShapes, Reference

# An output with fewer elements may be small by chance, so its own size is no guide to the size
# of its rounding errors. Further draws of the inputs are, or else a wider margin.
_FEW_ELEMENTS = 32
_FURTHER_DRAWS = 3
_WIDER_MARGIN = 8


def lay_out(kernel: Kernel) -> Layout:
    """Runs the kernel's reference, and leaves the layout's data files in the cache."""
    groups = _sharing_memory(kernel)
    images = [_image(group, draw=0) for group in groups]
    regions = tuple(_region(group, image) for group, image in zip(groups, images, strict=True))
    shapes = _output_shapes(kernel)
    draws: list[dict[str, Array]] = []
    if kernel.reference:
        reference = Reference(kernel.reference)
        draws.append(_expect(kernel, reference, groups, images, shapes))
        if not kernel.tolerance and any(prod(s) < _FEW_ELEMENTS for _, s in shapes.values()):
            for draw in range(1, _FURTHER_DRAWS + 1):
                images = [_image(group, draw) for group in groups]
                draws.append(_expect(kernel, reference, groups, images, shapes))
    outputs = tuple(_output(kernel, name, shapes, [d[name] for d in draws]) for name in shapes)
    return Layout(signature=kernel.signature, regions=regions, outputs=outputs)


def _sharing_memory(kernel: Kernel) -> list[list[Buffer]]:
    passed = [buffer for buffer in kernel.signature.buffers if buffer.role != "result"]
    owners = [buffer for buffer in passed if not buffer.alias]
    return [[owner, *(other for other in passed if other.alias == owner.name)] for owner in owners]


def _start(buffer: Buffer) -> int:
    return buffer.offset if buffer.alias else 0


def _view(buffer: Buffer, image: Array) -> Array:
    own_bytes = image[_start(buffer) : _start(buffer) + buffer.size_bytes]
    return own_bytes.view(NUMPY_TYPES[buffer.dtype]).reshape(buffer.shape)


def _image(group: list[Buffer], draw: int) -> Array:
    image = np.zeros(max(_start(buffer) + buffer.size_bytes for buffer in group), np.uint8)
    for buffer in reversed(group):
        if buffer.role != "out":
            seed = zlib.crc32(buffer.name.encode()) + (draw << 32)
            _view(buffer, image)[...] = initial_values(buffer, seed).reshape(buffer.shape)
    return image


def _region(group: list[Buffer], image: Array) -> Region:
    roles = {buffer.role for buffer in group}
    access: Literal["read_only", "write_only", "updated"] = (
        "read_only" if roles == {"in"} else "write_only" if roles == {"out"} else "updated"
    )
    element = np.dtype(NUMPY_TYPES[group[0].dtype])
    values = image if image.size % element.itemsize else image.view(element)
    return Region(
        members={buffer.name: _start(buffer) for buffer in group},
        offset=group[0].offset,
        size_bytes=image.size,
        dtype=group[0].dtype,
        access=access,
        data=None if access == "write_only" else save_data(values),
    )


def _output_shapes(kernel: Kernel) -> OutputShapes:
    signature = kernel.signature
    shapes = {b.name: (b.dtype, b.shape) for b in signature.buffers if b.role != "in"}
    return {**shapes, RETURNED: (signature.returns, ())} if signature.returns else shapes


def _expect(
    kernel: Kernel,
    reference: Reference,
    groups: list[list[Buffer]],
    images: list[Array],
    shapes: OutputShapes,
) -> dict[str, Array]:
    inputs: dict[str, object] = {
        arg.name: np.dtype(NUMPY_TYPES[arg.dtype]).type(arg.value)
        for arg in kernel.signature.args
        if isinstance(arg, Scalar)
    }
    on_request: dict[str, object] = dict(kernel.params)
    for group, image in zip(groups, images, strict=True):
        for buffer in group:
            (on_request if buffer.role == "out" else inputs)[buffer.name] = _view(buffer, image)
    return reference.outputs(inputs, on_request, shapes)


def _output(kernel: Kernel, name: str, shapes: OutputShapes, draws: list[Array]) -> Output:
    dtype, shape = shapes[name]
    tolerance, rel_to_rms = kernel.tolerance, 0.0
    if tolerance is None:
        margin = default_margin(kernel, dtype, prod(shape))
        tolerance = Tolerance(rel=margin, abs=margin * _root_mean_square(draws))
        if not draws:
            rel_to_rms = min(margin * (_WIDER_MARGIN if prod(shape) < _FEW_ELEMENTS else 1), 0.25)
    return Output(
        name=name,
        dtype=dtype,
        shape=shape,
        expected=save_data(draws[0]) if draws else None,
        tolerance=tolerance,
        rel_to_rms=rel_to_rms,
    )


def _root_mean_square(draws: list[Array]) -> float:
    """Of a million values at the most, and to three figures: enough for a margin."""
    samples = [draw.reshape(-1)[:: draw.size // 2**20 | 1].astype(np.float64) for draw in draws]
    values = np.concatenate([np.zeros(0), *samples])
    values = values[np.abs(values) < 1e150]
    return float(f"{np.sqrt(np.mean(values**2)):.3g}") if values.size else 0.0


_EPSILON: dict[DType, float] = {"f16": 2.0**-10, "f32": 2.0**-23, "f64": 2.0**-52}
# In epsilons. The floors leave room for a reference that computes in a wider type.
_FLOOR: dict[DType, int] = {"f16": 4, "f32": 128, "f64": 1024}
_PER_ROOT_OF_TERMS = 4
# However long an FP16 sum is, an error this large is not taken for rounding.
_CEILING = 0.25


def default_margin(kernel: Kernel, dtype: DType, output_elements: int) -> float:
    """A share both of each expected value and of the expected values' root mean square.

    Rounding errors in a sum of K terms, in any order, add up like a random walk: to about
    epsilon * sqrt(K) of a typical result, also where one result happens to be near zero.
    """
    if not is_float(dtype):
        return 0.0
    buffers = kernel.signature.buffers
    floats = [dtype, *(buffer.dtype for buffer in buffers if is_float(buffer.dtype))]
    coarsest = max(floats, key=lambda each: _EPSILON[each])
    if kernel.work is None:
        terms = float(max((buffer.elements for buffer in buffers), default=1))
        terms = max(sqrt(terms), terms / output_elements)
    else:
        terms = kernel.work / output_elements
    epsilons = max(_PER_ROOT_OF_TERMS * sqrt(terms), _FLOOR[coarsest])
    return min(epsilons * _EPSILON[coarsest], _CEILING)

"""A kernel's inputs: as memory for the device, and as arguments for its reference."""

import zlib
from collections.abc import Mapping
from functools import cached_property
from typing import Literal

import numpy as np

from orchestrator.schema.base import is_float
from orchestrator.schema.kernel import RETURNED, Buffer, Kernel, Scalar
from orchestrator.schema.layout import Region
from orchestrator.toolchain.harness.data import (
    NUMPY_TYPES,
    Array,
    initial_values,
    one_period,
    repeat_into,
    save_data,
    uniform,
    value_range,
)
from orchestrator.toolchain.harness.reference import OutputShapes, Reference

Values = Mapping[str, Array]
"""By buffer, flat. Like data files, they repeat if they are short."""


class Inputs:
    def __init__(self, kernel: Kernel, seed: int) -> None:
        self.kernel, self._seed = kernel, seed
        signature = kernel.signature
        passed = [buffer for buffer in signature.buffers if buffer.role != "result"]
        owners = [buffer for buffer in passed if not buffer.alias]
        self._groups = [[owner, *(b for b in passed if b.alias == owner.name)] for owner in owners]
        self.buffers = [buffer for buffer in passed if buffer.role != "out"]
        self.random_floats = [b for b in self.buffers if _is_random_float(b)]
        self.timed: Values = {b.name: initial_values(b, self._seed_of(b, 0)) for b in self.buffers}
        shapes = {b.name: (b.dtype, b.shape) for b in signature.buffers if b.role != "in"}
        self.shapes: OutputShapes = (
            {**shapes, RETURNED: (signature.returns, ())} if signature.returns else shapes
        )

    @cached_property
    def reference(self) -> Reference:
        assert self.kernel.reference
        return Reference(self.kernel.reference)

    def regions(self) -> tuple[Region, ...]:
        return tuple(map(_region, self._groups, self.save(self.timed)))

    def save(self, values: Values) -> tuple[str | None, ...]:
        """Leaves each region's contents in the cache, and returns their hashes."""
        return tuple(_save(group, values) for group in self._groups)

    def answer(self, values: Values, shapes: OutputShapes | None = None) -> Values:
        """The reference's outputs."""
        arguments: dict[str, object] = {
            arg.name: np.dtype(NUMPY_TYPES[arg.dtype]).type(arg.value)
            for arg in self.kernel.signature.args
            if isinstance(arg, Scalar)
        }
        on_request: dict[str, object] = dict(self.kernel.params)
        for group in self._groups:
            image = _image(group, values)
            for b in group:
                (on_request if b.role == "out" else arguments)[b.name] = _view(b, image)
        outputs = self.reference.outputs(arguments, on_request, shapes or self.shapes)
        return {name: one_period(output) for name, output in outputs.items()}

    def uniform(self, buffer: Buffer, draw: int, count: int) -> Array:
        """From 0 to 1, and other numbers in each draw."""
        return uniform(count, self._seed_of(buffer, 1 + draw))

    def moved(self, values: Values, share: float, draw: int) -> Values:
        """Each random float by up to that share of itself, but not out of its range. The first two
        draws go all the way in opposite directions, so that a step on either side is crossed."""
        moved = dict(values)
        for buffer in self.random_floats:
            own = values[buffer.name]
            chance = 2 * self.uniform(buffer, max(draw, 1), own.size) - 1
            factors = 1 + share * (chance if draw > 1 else np.sign(chance) * (-1) ** draw)
            moved[buffer.name] = np.clip(own * factors, *value_range(buffer)).astype(own.dtype)
        return moved

    def _seed_of(self, buffer: Buffer, draw: int) -> int:
        return zlib.crc32(buffer.name.encode()) + (draw << 32) + (self._seed << 64)


def _is_random_float(buffer: Buffer) -> bool:
    return is_float(buffer.dtype) and buffer.init.kind == "random"


def _start(buffer: Buffer) -> int:
    return buffer.offset if buffer.alias else 0


def _end(buffer: Buffer) -> int:
    return _start(buffer) + buffer.size_bytes


def _view(buffer: Buffer, image: Array) -> Array:
    own_bytes = image[_start(buffer) : _end(buffer)]
    return own_bytes.view(NUMPY_TYPES[buffer.dtype]).reshape(buffer.shape)


def _image(group: list[Buffer], values: Values) -> Array:
    image = np.zeros(max(map(_end, group)), np.uint8)
    for buffer in reversed(group):
        if buffer.role != "out":
            repeat_into(_view(buffer, image).reshape(-1), values[buffer.name])
    return image


def _save(group: list[Buffer], values: Values) -> str | None:
    if all(buffer.role == "out" for buffer in group):
        return None
    if len(group) == 1:
        return save_data(values[group[0].name])
    image, element = _image(group, values), np.dtype(NUMPY_TYPES[group[0].dtype])
    return save_data(image if image.size % element.itemsize else image.view(element))


def _region(group: list[Buffer], data: str | None) -> Region:
    roles, owner, size = {buffer.role for buffer in group}, group[0], max(map(_end, group))
    access: Literal["read_only", "write_only", "updated"] = (
        "read_only" if roles == {"in"} else "write_only" if roles == {"out"} else "updated"
    )
    read = [buffer for buffer in group if buffer.role != "out"]
    ranges = [value_range(b) for b in read if _is_random_float(b) and b.dtype == owner.dtype]
    return Region(
        members={buffer.name: _start(buffer) for buffer in group},
        offset=owner.offset,
        size_bytes=size,
        dtype=owner.dtype,
        access=access,
        data=data,
        padding=max(_end(buffer) + buffer.padding for buffer in group) - size,
        limits=ranges[0] if len(ranges) == len(read) and len(set(ranges)) == 1 else None,
    )

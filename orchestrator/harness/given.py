"""Inputs that the user gives: `.npy` files, and the arrays of the reference's `inputs`."""

from collections.abc import Mapping

import numpy as np

from orchestrator.harness.data import Array, numpy_type, widened
from orchestrator.harness.reference import Reference
from orchestrator.schema.base import is_float
from orchestrator.schema.errors import InputError, suggest
from orchestrator.schema.kernel import Buffer, Init, Kernel


def given_values(kernel: Kernel, reference: Reference | None, seed: int) -> dict[str, Array]:
    """Returns the user's inputs by buffer, each flat. A file outranks the reference."""
    inputs = {buffer.name: buffer for buffer in kernel.signature.buffers if buffer.is_input}
    values = {}
    for name, array in (reference.inputs(kernel.params, seed) if reference else {}).items():
        source = f"{kernel.reference}: inputs()"
        if name not in inputs:
            raise InputError(
                f"{source} gives '{name}', which is no input buffer. {suggest(str(name), inputs)}"
            )
        values[name] = _converted(array, inputs[name], source)
    files = {name: b.init.file for name, b in inputs.items() if b.init.file}
    return values | {name: _converted(_load(f), inputs[name], f) for name, f in files.items()}


def with_given(kernel: Kernel, values: Mapping[str, Array]) -> Kernel:
    """Returns the kernel with these buffers marked as given, so that no input set replaces them."""

    def marked(buffer: Buffer) -> Buffer:
        own, ends = widened(values[buffer.name]), {}
        if is_float(buffer.dtype) and np.isfinite(own).all() and own.min() < own.max():
            ends = {"low": float(own.min()), "high": float(own.max())}
        return buffer.model_copy(update={"init": Init(kind="given").model_copy(update=ends)})

    signature = kernel.signature
    args = (marked(a) if isinstance(a, Buffer) and a.name in values else a for a in signature.args)
    signature = signature.model_copy(update={"args": tuple(args)})
    return kernel.model_copy(update={"signature": signature})


def _load(path: str) -> Array:
    try:
        return np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except (OSError, ValueError) as error:
        raise InputError(
            f"{path}: this is no .npy file of numbers ({error}). Write it with numpy.save."
        ) from None


def _converted(array: Array, buffer: Buffer, source: str) -> Array:
    """Returns the array flat and in the buffer's dtype, or raises if its shape or values do not
    fit.
    """
    wanted, array = numpy_type(buffer.dtype), widened(np.ascontiguousarray(array))
    if array.dtype.kind == "V" and not array.dtype.hasobject and array.nbytes == buffer.size_bytes:
        return array.reshape(-1).view(wanted)  # Records, such as quantised blocks, as their bytes.
    is_flat = array.ndim <= 1 and array.size == buffer.elements
    if array.dtype.kind not in "biuf" or not (array.shape == buffer.shape or is_flat):
        raise InputError(
            f"{source} gives {buffer.name} the shape {list(array.shape)} and the type "
            f"{array.dtype}, in {array.nbytes:,} bytes, but the manifest says "
            f"{list(buffer.shape)} and {buffer.dtype}. Make the two agree."
        )
    with np.errstate(all="ignore"):
        converted = array.astype(wanted)
        lost = np.isfinite(widened(converted)) != np.isfinite(array)
    if (lost if is_float(buffer.dtype) else converted != array).any():
        raise InputError(
            f"{source} gives {buffer.name} values that {buffer.dtype} cannot hold. Convert them "
            "yourself, or change its dtype."
        )
    return converted.reshape(-1)

"""Input values, and the data files that carry inputs and expected outputs to a device."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestrator.schema.base import DType, is_float
from orchestrator.schema.kernel import Buffer
from orchestrator.system.files import cache_dir, sha256_of, write_atomically
from orchestrator.toolchain.cache import mark_used

Array = NDArray[Any]

NUMPY_TYPES: dict[DType, str] = {
    "f16": "<f2", "f32": "<f4", "f64": "<f8", "i8": "i1", "u8": "u1", "i16": "<i2", "i32": "<i4",
    "i64": "<i8",
}  # fmt: skip

# Random inputs repeat after this many elements, so that a kernel over 256 MiB needs no upload of
# that size. It is prime, so no row length or tile size lines up with it.
PERIOD = 65_521

_SMALLEST = 1 / 16
# Bytes take every value, so that a missing saturation or a narrow sum shows. Wider integers stay
# small, because overflowing them is undefined in C.
_BYTE_RANGES = {"i8": (-128, 127), "u8": (0, 255)}
_INT_RANGE = (-16, 15)


def initial_values(buffer: Buffer, seed: int) -> Array:
    """A buffer's first contents, flat."""
    init, dtype = buffer.init, np.dtype(NUMPY_TYPES[buffer.dtype])
    if init.kind == "constant":
        return np.full(buffer.elements, init.value, dtype)
    if init.kind == "ramp":
        # FP16 holds whole numbers exactly only up to 2048.
        ramp = np.arange(buffer.elements)
        return (ramp % 2048 if buffer.dtype == "f16" else ramp).astype(dtype)
    pattern = _random_values(buffer, _uniform(min(buffer.elements, PERIOD), seed))
    return np.resize(pattern.astype(dtype), buffer.elements)


def save_data(values: Array) -> str:
    """Keeps one period of `values` in the cache, and returns its hash."""
    flat = np.ascontiguousarray(values).reshape(-1)
    raw, period = flat.view(np.uint8), PERIOD * flat.itemsize
    if raw.size > period and np.array_equal(raw[period:], raw[:-period]):
        raw = raw[:period]
    sha256 = hashlib.sha256(raw.data).hexdigest()
    path = data_path(sha256)
    mark_used(path)
    if not path.is_file() or sha256_of(path) != sha256:
        write_atomically(path, raw.tobytes())
    return sha256


def data_path(sha256: str) -> Path:
    return cache_dir() / "data" / sha256


def _uniform(count: int, seed: int) -> Array:
    """NumPy promises to keep a bit generator's raw stream, but not its distributions."""
    return (np.random.PCG64(seed).random_raw(count) >> np.uint64(11)) * 2.0**-53


def _random_values(buffer: Buffer, uniform: Array) -> Array:
    low, high = buffer.init.low, buffer.init.high
    if not is_float(buffer.dtype):
        least, most = _BYTE_RANGES.get(buffer.dtype, _INT_RANGE)
        low = least if low is None else low
        high = most if high is None else high
        return np.floor(low + uniform * (high - low + 1))
    if low is None or high is None:
        signed = 2 * uniform - 1
        return np.asarray(signed * (1 - _SMALLEST) + np.copysign(_SMALLEST, signed))
    values = low + uniform * (high - low)
    smallest_normal = np.finfo(NUMPY_TYPES[buffer.dtype]).smallest_normal
    return np.where(np.abs(values) < smallest_normal, 0, values)

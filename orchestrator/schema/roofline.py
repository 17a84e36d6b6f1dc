"""A machine's ceilings, a kernel's demands, and the prediction that follows from the two."""

from typing import Literal

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from orchestrator.schema.base import DType, Model

Origin = Literal["measured", "profile", "assumed"]
Mix = Literal["read", "write", "copy", "add", "update", "axpy"]
"""`add` is two reads and a write; `update` works in place; `axpy` is a read and an update."""


class Figure(Model):
    value: PositiveFloat
    origin: Origin
    source: str | None = None


class Level(Model):
    name: str
    """`L1`, `L2`, ..., `DRAM`."""
    size_bytes: PositiveInt | None
    """None for DRAM."""
    bytes_per_s: dict[Mix, Figure]
    """Bytes that the program reads plus bytes that it writes. `read` is always there."""


class Ceilings(Model):
    cores: PositiveInt
    peak_macs_per_s: dict[DType, Figure]
    levels: tuple[Level, ...]
    """Fastest first."""


class Workload(Model):
    """What one call must do at the least."""

    dtype: DType
    work: NonNegativeInt | None
    read_bytes: NonNegativeInt
    write_bytes: NonNegativeInt
    update_bytes: NonNegativeInt
    """Read and written in place, so they move twice."""
    working_set_bytes: NonNegativeInt


class Prediction(Model):
    level: str
    bound: Literal["memory", "compute"]
    intensity: float | None
    predicted_ns: float
    origin: Origin

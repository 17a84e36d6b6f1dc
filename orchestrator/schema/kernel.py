"""A kernel at one size and dtype: a manifest with every parameter filled in."""

from math import prod
from typing import Literal

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    field_serializer,
    field_validator,
)

from orchestrator.schema.base import DTYPE_BYTES, DType, Model, Params, kernel_label
from orchestrator.schema.variant import Variant

DEFAULT_KERNEL = "vec_add"

Role = Literal["in", "out", "inout", "result"]
RETURNED = "return"
"""The name of a returned scalar among a reference's outputs."""


class Init(Model):
    """The values an input starts with."""

    kind: Literal["random", "constant", "ramp"] = "random"
    low: int | float | None = None
    """With `high`, the range of `random`; by default one that suits the dtype."""
    high: int | float | None = None
    value: int | float = 0
    """The value of `constant`."""


class Buffer(Model):
    name: str
    dtype: DType
    shape: tuple[PositiveInt, ...]
    role: Role = "in"
    init: Init = Init()
    offset: NonNegativeInt = 0
    """Bytes past an aligned address or, with `alias`, past the start of that buffer."""
    alias: str | None = None
    """An earlier buffer, itself no alias, whose memory this one shares. For a result, at a
    place that only the kernel knows."""
    padding: NonNegativeInt = Field(default=0, exclude_if=lambda padding: not padding)
    """Bytes past the end that may be read."""

    @property
    def elements(self) -> int:
        return prod(self.shape)

    @property
    def size_bytes(self) -> int:
        return self.elements * DTYPE_BYTES[self.dtype]


class Scalar(Model):
    name: str
    dtype: DType
    value: int | float


class Signature(Model):
    """How to call a kernel. A `result` buffer is returned, not passed."""

    function: str
    args: tuple[Buffer | Scalar, ...]
    returns: DType | None = None

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return tuple(arg for arg in self.args if isinstance(arg, Buffer))

    @property
    def shares_memory(self) -> bool:
        """Whether two of the buffers that are passed overlap."""
        return any(buffer.alias and buffer.role != "result" for buffer in self.buffers)

    @property
    def passed(self) -> tuple[Buffer | Scalar, ...]:
        return tuple(a for a in self.args if isinstance(a, Scalar) or a.role != "result")

    @property
    def results(self) -> tuple[Buffer, ...]:
        return tuple(buffer for buffer in self.buffers if buffer.role == "result")

    @property
    def dtype(self) -> DType:
        """What stands for the kernel's, where it names none."""
        return next((arg.dtype for arg in (*self.buffers, *self.args)), self.returns or "f32")


class Tolerance(Model):
    """An element is right if |got - expected| <= abs + rel * |expected|."""

    rel: NonNegativeFloat = 0.0
    abs: NonNegativeFloat = 0.0


class Source(Model):
    language: Literal["mlir", "ll", "c"]
    path: str
    """Where it was read, for messages and `#include`; a bare name if it was generated."""
    text: str
    """With `${...}` filled in, unless it is C. A byte that is not UTF-8 is a surrogate escape."""

    @property
    def content(self) -> bytes:
        return self.text.encode(errors="surrogateescape")

    @field_serializer("text", when_used="json")
    def _stored(self, text: str) -> str | dict[str, str]:
        """JSON has no place for such a byte, so a text with one is stored as its bytes."""
        is_utf8 = self.content.decode(errors="replace") == text
        return text if is_utf8 else {"hex": self.content.hex()}

    @field_validator("text", mode="before")
    @classmethod
    def _restored(cls, text: object) -> object:
        if isinstance(text, dict):
            return bytes.fromhex(str(text.get("hex"))).decode(errors="surrogateescape")
        return text


class Flags(Model):
    """What a kernel adds to every variant's flags."""

    opt: tuple[str, ...] = ()
    llc: tuple[str, ...] = ()
    clang: tuple[str, ...] = ()


class Kernel(Model):
    name: str
    origin: str
    """What `-k` would take to load it again: a bundled name or an absolute path."""
    params: Params
    dtype: DType
    signature: Signature
    source: Source
    c_source: Source | None = None
    """What the clang variants compile: the C twin, or `source` itself if that is C."""
    macros: dict[str, str] = {}
    """Definitions for C sources: the params, and the names that `dtypes` binds."""
    work: NonNegativeInt | None = None
    """Operations a call; None if unknown, which leaves only the memory roofs."""
    reference: str | None = None
    """The path of a Python file with `reference(**inputs)`."""
    tolerance: Tolerance | None = None
    mlir_passes: tuple[str, ...] = ()
    flags: Flags = Flags()
    variants: tuple[Variant, ...] = ()
    """Those that the manifest names, beyond the standard ones."""

    @property
    def label(self) -> str:
        return kernel_label(self.name, self.params, self.dtype)

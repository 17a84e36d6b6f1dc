"""A kernel at one size and dtype: a manifest with every parameter filled in."""

from collections.abc import Collection
from math import prod
from typing import Literal, Self

from pydantic import (
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    field_serializer,
    field_validator,
)

from orchestrator.schema.base import (
    DTYPE_BYTES,
    DType,
    Model,
    Params,
    Sha256,
    kernel_label,
    unless_given,
)
from orchestrator.schema.build import ByPlatform
from orchestrator.schema.variant import STANDARD_VARIANTS, Variant

DEFAULT_KERNEL = "vec_add"
NAMED_MODELS = ("mobilenet_v2", "resnet18", "resnet50", "vgg16")

Role = Literal["in", "out", "inout", "result", "scratch"]
Language = Literal["mlir", "ll", "c", "c++", "asm"]
Threading = Literal["openmp", "own"]
RETURNED = "return"
"""The name of a returned scalar among a reference's outputs."""


class Init(Model):
    """The values an input starts with."""

    kind: Literal["random", "constant", "ramp", "given"] = "random"
    low: int | float | None = None
    """With `high`, the range of `random`; by default one that suits the dtype.
    Of `given` floats, the range within which the check may move them."""
    high: int | float | None = None
    value: int | float = 0
    """The value of `constant`."""
    file: str | None = unless_given(None)
    """The `.npy` file of `given` values, unless they are from the reference's `inputs`."""
    file_sha256: Sha256 | None = unless_given(None)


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
    padding: NonNegativeInt = unless_given(0)
    """Bytes past the end that may be read."""

    @property
    def elements(self) -> int:
        return prod(self.shape)

    @property
    def is_input(self) -> bool:
        return self.role in ("in", "inout")

    @property
    def is_output(self) -> bool:
        return self.role in ("out", "inout", "result")

    @property
    def size_bytes(self) -> int:
        return self.elements * DTYPE_BYTES[self.dtype]


class Scalar(Model):
    name: str
    dtype: DType
    value: int | float
    is_null: bool = unless_given(False)
    """A null pointer, which is passed as a `u64` of 0 is."""


class Signature(Model):
    """How to call a kernel. A `result` buffer is returned, not passed."""

    function: str
    """As the manifest gives it, which for C++ may be an expression. In a layout, its symbol."""
    args: tuple[Buffer | Scalar, ...]
    returns: DType | None = None
    setup: str | None = unless_given(None)
    """Called with the same arguments, once for each set of inputs."""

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
        buffers = sorted(self.buffers, key=lambda buffer: buffer.role == "scratch")
        return next((arg.dtype for arg in (*buffers, *self.args)), self.returns or "f32")

    def changed_in(self, other: Self) -> list[Buffer]:
        """The inputs and outputs that are otherwise in the same kernel with other params."""

        def job(buffer: Buffer) -> object:
            return buffer.dtype, buffer.shape, buffer.init, buffer.offset, buffer.padding

        pairs = zip(self.buffers, other.buffers, strict=True)
        return [own for own, its in pairs if own.role != "scratch" and job(own) != job(its)]


class Tolerance(Model):
    """An element is right if |got - expected| <= abs + rel * |expected|."""

    rel: NonNegativeFloat = 0.0
    abs: NonNegativeFloat = 0.0


class Source(Model):
    language: Language
    path: str
    """Where it was read, for messages and `#include`; a bare name if it was generated."""
    text: str
    """With `${...}` filled in, unless it has macros. A byte that is not UTF-8 is an escape."""

    @property
    def is_c_family(self) -> bool:
        return self.language in ("c", "c++")

    @property
    def has_macros(self) -> bool:
        return self.is_c_family or self.path.endswith(".S")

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
    """What a manifest adds to every variant's build."""

    opt: tuple[str, ...] = ()
    llc: tuple[str, ...] = ()
    clang: tuple[str, ...] = ()
    cflags: tuple[str, ...] = unless_given(())
    """For whichever C compiler, where `clang` is for the LLVM under test alone."""
    include_dirs: tuple[str, ...] = unless_given(())
    archives: ByPlatform = unless_given(())
    cxx_library: ByPlatform = unless_given(())
    """`libstdc++` or `libc++`, where `libs` names it."""
    requires: tuple[str, ...] = unless_given(())
    threading: Threading | None = unless_given(None)
    llvm: str | None = unless_given(None)
    """The oldest version that can build it."""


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
    more_sources: tuple[Source, ...] = unless_given(())
    spare_sources: tuple[Source, ...] = unless_given(())
    """For a variant with sources of its own, the kernel's. They supply what its own lack."""
    ways: dict[str, Self] = unless_given({})
    """The kernel as each variant has it that names its own source, function, setup or params."""
    threads: PositiveInt = unless_given(1)
    forms: dict[str, Self] = unless_given({})
    """The kernel with its `auto` params as they are on a CPU with each feature."""

    @property
    def label(self) -> str:
        return kernel_label(self.name, self.params, self.dtype, self.threads)

    def way_of(self, variant: Variant) -> Self:
        return self.ways.get(variant.name, self)

    @property
    def standard_variants(self) -> tuple[Variant, ...]:
        return STANDARD_VARIANTS

    def lacks(self, variant: Variant) -> str | None:
        """Names what the variant needs and the kernel does not have, if anything."""
        way = self.way_of(variant)
        if variant.skips_opt and way.c_source is None:
            return "C source"
        return "MLIR source" if variant.mlir_passes and way.source.language != "mlir" else None

    def form_for(self, has: Collection[str]) -> Self:
        return next((form for feature, form in self.forms.items() if feature in has), self)

"""A whole program at one size, and what a device needs to run one build of it."""

from typing import Literal, Self

from pydantic import PositiveFloat, PositiveInt

from orchestrator.schema.base import Model, Params, Sha256, unless_given
from orchestrator.schema.build import ByPlatform
from orchestrator.schema.kernel import Flags, Source, Tolerance
from orchestrator.schema.variant import Variant

Stream = Literal["stdout", "stderr"]
UNITS_NS = {"ns": 1.0, "us": 1e3, "µs": 1e3, "ms": 1e6, "s": 1e9}
OUTPUT_LIMIT_BYTES = 16 << 20
"""Of each stream. The conductor's stopwatch.c has the same figure."""


class Timing(Model):
    kind: Literal["wall", "google-benchmark", "pattern"] = "wall"
    pattern: str = ""
    unit_ns: PositiveFloat = 1.0
    only: str | None = None
    """Of the benchmarks that the program reports, the one to keep."""


class File(Model):
    """On the controller."""

    path: str
    sha256: Sha256


class Program(Model):
    """It has `sources`, or `build`, or `prebuilt`."""

    name: str
    origin: str
    """What `-k` would take to load it again."""
    params: Params = {}
    dtype: None = None
    threads: PositiveInt = 1
    sources: tuple[Source, ...] = ()
    build: str | None = None
    build_files: dict[str, File] = {}
    """What it is made of. For `build`, by their paths in the copy of the folder that it runs in."""
    executable: str | None = None
    prebuilt: ByPlatform = ()
    macros: dict[str, str] = {}
    flags: Flags = Flags()
    argv: tuple[str, ...] = ()
    files: dict[str, File] = {}
    """By their paths in the working directory."""
    stdin: str | None = None
    """One of `files`."""
    timing: Timing = Timing()
    expect: dict[Stream, File] = {}
    tolerance: Tolerance | None = None
    variants: tuple[Variant, ...] = ()
    """Those that the manifest names."""
    ways: dict[str, Self] = {}
    """The program as each variant has it that names its own source, build, arguments or params."""

    def way_of(self, variant: Variant) -> Self:
        return self.ways.get(variant.name, self)


class Tensor(Model):
    """An input or output of a model."""

    name: str
    type: str
    """As NumPy names it."""
    shape: tuple[int, ...]
    margin: float | None = None
    """How far an output's elements may be from the expected ones. None if they are random."""


class Outputs(Model):
    """What a model must give. Its launch writes them one after another."""

    tensors: tuple[Tensor, ...]
    expected: Sha256


class Bundle(Model):
    """One build of a program, with all that it takes to run and judge it. Files go by hash."""

    format_version: Literal[2] = 2
    executable: str
    """One of `files`, as is `stdin`."""
    files: dict[str, Sha256]
    argv: tuple[str, ...]
    stdin: str | None
    timing: Timing
    expect: dict[Stream, Sha256]
    tolerance: Tolerance | None
    env: dict[str, str] = unless_given({})
    outputs: Outputs | None = unless_given(None)
    """Only a model has them, and they take the place of `timing` and `expect`."""

    @property
    def data(self) -> tuple[Sha256, ...]:
        outputs = [self.outputs.expected] if self.outputs else []
        return tuple(dict.fromkeys([*self.files.values(), *self.expect.values(), *outputs]))

"""What a run measures. A kind of benchmark needs to supply only this."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from orchestrator.devices.jobs import Contender
from orchestrator.schema.base import DType, Params, kernel_label
from orchestrator.schema.build import Build, Target
from orchestrator.schema.kernel import Kernel
from orchestrator.schema.results import Artifacts, Case
from orchestrator.schema.roofline import Workload
from orchestrator.schema.variant import Variant
from orchestrator.system.operation import once_each, workers
from orchestrator.toolchain.cache import evict_unused
from orchestrator.toolchain.llvm import Llvm


@dataclass(frozen=True, eq=False)
class Built:
    recipe: "Recipe"
    contender: Contender
    """Its files, its command line and the reader of its output."""
    build: Build
    stages: Mapping[str, Path]
    """What the compiler made on the way, by suffix or, for a model, by name."""
    oracle: "Built | None" = None
    """With no reference, the build to check against."""
    whole: tuple[str, Mapping[str, Path]] | None = None
    """A program's name, and its working directory."""


@dataclass(eq=False)
class Benchmark(ABC):
    """One job at one size. Its variants are measured against each other."""

    name: str
    params: Params
    dtype: DType | None
    variants: tuple[Variant, ...]
    origin: str
    """What `-k` would take to load it again."""
    definition: bytes
    """A run is resumed only while this is the same."""
    workload: Workload
    memory_bytes: int
    threads: int = 1
    llvm: str | None = None
    """Of a run's toolchains, the version that is its own. None is all of them."""
    devices: frozenset[str] | None = None
    """Those that its params were tuned for. None is all."""

    @abstractmethod
    def build(self, target: Target, variant: Variant, llvm: Llvm) -> Built:
        """Called from several threads. A BuildError costs only this variant's cases."""

    @abstractmethod
    def keep(self, built: Built, results: Path) -> Artifacts | None:
        """Stores what it takes to run this build again."""

    @property
    def definitions(self) -> list[bytes]:
        """With those that an earlier version gave the same benchmark."""
        return [self.definition]

    @property
    def has_roof(self) -> bool:
        """Whether its devices' ceilings are wanted."""
        return self.dtype is not None

    @property
    def emulated_rounds(self) -> int:
        """Its times mean nothing. These give them an interval, and show that counts repeat."""
        return 6

    def is_for(self, device: str) -> bool:
        return self.devices is None or device in self.devices

    @property
    def label(self) -> str:
        return kernel_label(self.name, self.params, self.dtype, self.threads)

    def takes(self, llvm: str) -> bool:
        return self.llvm is None or f"{llvm}.".startswith(f"{self.llvm}.")

    def own(self, llvms: Sequence[Llvm]) -> tuple[Llvm, ...]:
        return tuple(llvm for llvm in llvms if self.takes(llvm.info.name))

    def recipes(self, llvms: Sequence[Llvm]) -> list["Recipe"]:
        return [Recipe(self, each, llvm) for llvm in self.own(llvms) for each in self.variants]


@dataclass(frozen=True)
class Recipe:
    """What to build, for whichever target. Two that name the same things are equal."""

    benchmark: Benchmark
    variant: Variant
    llvm: Llvm

    def case(self, device: str) -> Case:
        return case_of(device, self.benchmark, self.variant, self.llvm.info.name)

    def build(self, target: Target) -> Built:
        return self.benchmark.build(target, self.variant, self.llvm)


def case_of(device: str, subject: Benchmark | Kernel, variant: Variant, llvm: str) -> Case:
    return Case(
        device=device,
        kernel=subject.name,
        params=subject.params,
        dtype=subject.dtype,
        variant=variant.name,
        llvm=llvm,
        threads=subject.threads,
    )


@contextmanager
def building() -> Iterator[Callable[[tuple[Recipe, Target]], Future[Built]]]:
    """Starts builds in parallel, each once however many devices ask for it."""
    with workers() as pool:
        yield once_each(lambda order: pool.submit(Recipe.build, *order))
    evict_unused()

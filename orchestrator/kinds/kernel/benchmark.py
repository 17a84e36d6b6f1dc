"""A kernel as a benchmark: its object, linked with the harness that checks and times it."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from orchestrator.ceilings.roofs import workload_of
from orchestrator.devices.jobs import Contender
from orchestrator.harness.data import data_path
from orchestrator.harness.inputs import with_own_scratch
from orchestrator.harness.link import link_kernel
from orchestrator.kinds.benchmark import Benchmark, Built, Recipe
from orchestrator.kinds.kernel.compile import compile_kernel
from orchestrator.kinds.kernel.record import contender_of
from orchestrator.kinds.program.bundle import stored_program
from orchestrator.results.store.documents import read_document
from orchestrator.results.store.objects import object_path, put_bytes, put_file
from orchestrator.schema.build import Build, Target
from orchestrator.schema.errors import BuildError, StoreError, UnsupportedBuildError
from orchestrator.schema.kernel import Kernel
from orchestrator.schema.layout import Layout
from orchestrator.schema.results import Artifacts, CaseResult, Run
from orchestrator.schema.variant import STANDARD_VARIANTS, Variant
from orchestrator.system.files import cache_dir, sha256_of, write_atomically
from orchestrator.system.operation import once_each
from orchestrator.toolchain.llvm import Llvm


class KernelBenchmark(Benchmark):
    def __init__(self, kernel: Kernel, variants: tuple[Variant, ...], layout: Layout) -> None:
        super().__init__(
            name=kernel.name,
            params=kernel.params,
            dtype=kernel.dtype,
            variants=variants,
            origin=kernel.origin,
            definition=kernel.model_dump_json().encode(),
            workload=workload_of(kernel),
            memory_bytes=sum(b.size_bytes for b in kernel.signature.results)
            + sum(region.size_bytes for region in layout.regions),
            threads=kernel.threads,
        )
        self.kernel, self.layout = kernel, layout
        self._linked, self._kept_data = once_each(self._link), once_each(self._keep_data)
        self._layouts: dict[Path, Layout] = {}

    @property
    def definitions(self) -> list[bytes]:
        uncounted = self.kernel.model_copy(update={"work": None})
        return [self.definition, uncounted.model_dump_json().encode()]

    def build(self, target: Target, variant: Variant, llvm: Llvm) -> Built:
        built = self._linked((target, variant, llvm))
        if self.layout.has_reference:
            return built
        try:
            oracle = self._linked((target, STANDARD_VARIANTS[0], llvm))
        except BuildError as error:
            raise type(error)(f"With no reference, the check needs opt0_llc0. {error}") from None
        executables = built.contender.executable, oracle.contender.executable
        contender = contender_of(
            self._layouts[executables[0]], data_path, *executables, self.threads
        )
        return replace(built, contender=contender, oracle=oracle)

    def keep(self, built: Built, results: Path) -> Artifacts:
        for each in filter(None, (built, built.oracle)):
            put_file(results, each.stages[".o"])
        self._kept_data(results)
        layout = self._layouts[built.contender.executable]
        return Artifacts(
            executable=sha256_of(built.contender.executable),
            kernel=put_bytes(results, self.definition),
            layout=put_bytes(results, layout.model_dump_json().encode()),
            assembly=put_file(results, built.stages[".s"]),
            oracle=built.oracle.build if built.oracle else None,
        )

    def _link(self, order: tuple[Target, Variant, Llvm]) -> Built:
        target, variant, llvm = order
        code = compile_kernel(llvm, self.kernel, variant, target)
        layout = with_own_scratch(self.layout, code.signature)
        executable = link_kernel(code.object, code.build.convention, layout, target)
        self._layouts[executable] = layout
        stages = {**({".ll": code.ir} if code.ir else {}), ".s": code.assembly, ".o": code.object}
        contender = contender_of(layout, data_path, executable, threads=self.threads)
        return Built(Recipe(self, variant, llvm), contender, code.build, stages)

    def _keep_data(self, results: Path) -> None:
        for sha256 in self.layout.data:
            put_file(results, data_path(sha256))


def relink(run: Run, result: CaseResult, target: Target) -> Contender:
    """A stored object with today's harness. Raises StoreError if something was pruned."""
    results, build, artifacts = run.home, result.build, result.artifacts
    if not (build and artifacts):
        raise StoreError(f"Run {run.info.run_id} kept no object for it. Measure again.")
    if build.convention == "program":
        return stored_program(results, artifacts.layout, result)
    layout = read_document(object_path(results, artifacts.layout), Layout)

    def link(build: Build) -> Path:
        # The linker goes by a file's suffix, and stored files have none.
        named = cache_dir() / "objects" / f"{build.object_sha256}.o"
        content = object_path(results, build.object_sha256).read_bytes()
        if not named.is_file() or named.read_bytes() != content:
            write_atomically(named, content)
        return link_kernel(named, build.convention, layout, target)

    oracle = link(artifacts.oracle) if artifacts.oracle else None
    return contender_of(
        layout, partial(object_path, results), link(build), oracle, result.case.threads
    )


def stored_code(results: Path, artifacts: Artifacts, build: Build) -> tuple[Kernel, Path]:
    """The kernel and its object. Raises StoreError as `relink` does."""
    if build.convention == "program":
        raise UnsupportedBuildError("It is a whole program, whose code is not read.")
    kernel = read_document(object_path(results, artifacts.kernel), Kernel)
    return kernel, object_path(results, build.object_sha256)

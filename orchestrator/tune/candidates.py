"""One kernel at one shape, and its build for any point of its space."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from orchestrator.display.units import listed
from orchestrator.harness.layout import lay_out
from orchestrator.harness.reference import Reference
from orchestrator.kinds.benchmark import Benchmark, Built
from orchestrator.kinds.kernel.benchmark import KernelBenchmark
from orchestrator.kinds.points import Point, load_points
from orchestrator.kinds.program.benchmark import ProgramBenchmark
from orchestrator.kinds.tuned import USUAL_VARIANT, fingerprint
from orchestrator.schema.base import Params, kernel_label, params_text
from orchestrator.schema.build import Target
from orchestrator.schema.errors import InputError
from orchestrator.schema.events import Listener
from orchestrator.schema.inventory import Inventory
from orchestrator.schema.kernel import Kernel
from orchestrator.schema.layout import Layout
from orchestrator.schema.program import Program
from orchestrator.schema.request import Request
from orchestrator.schema.results import Case
from orchestrator.schema.variant import PREBUILT, Variant
from orchestrator.toolchain.cache import digest, hash_of
from orchestrator.toolchain.compile.lowering import normaliser
from orchestrator.toolchain.llvm import Llvm, open_llvms, specs_for
from orchestrator.workspace.params.space import Axes
from orchestrator.workspace.params.values import conformed
from orchestrator.workspace.variants import Subject, check_variant_names, variants_for

_CANDIDATE = "candidate"


@dataclass(eq=False)
class Task:
    """What one search is of. All devices share it."""

    point: Point
    """With the manifest's defaults."""
    axes: Axes
    variant: str
    inventory: Inventory
    llvm: Llvm

    def __post_init__(self) -> None:
        self.subject = self.point.subject()
        self.defaults = {name: self.point.params[name] for name in self.axes}
        self.shape = {n: value for n, value in self.point.params.items() if n not in self.axes}
        self.label = kernel_label(
            self.subject.name, self.shape, self.point.dtype, self.point.threads
        )

    def case(self, device: str) -> Case:
        return Case(
            device=device,
            kernel=self.subject.name,
            params=self.shape,
            dtype=self.point.dtype,
            variant=self.variant,
            llvm=self.llvm.info.name,
            threads=self.point.threads,
        )

    def admits(self, values: Params) -> bool:
        return self.point.definition.space.admits(self.point.params | values, self.point.dtype)

    def fingerprint(self, values: Params) -> str:
        subject = self.point.subject(values)
        return fingerprint(subject, self._variant_of(subject))

    def benchmark(self, values: Params) -> Benchmark:
        """Raises InputError if the manifest does not hold with these values."""
        own = self.point.subject(values)
        variant = self._variant_of(own)
        if isinstance(own, Program):
            return ProgramBenchmark(own, (variant,))
        assert isinstance(self.subject, Kernel)
        self._check_same_job(own, values)
        if self._layout is None:
            return KernelBenchmark(own, (variant,), lay_out(own))
        # As a variant of the defaults, it is held to their answer even if there is no reference.
        kernel = self.subject.model_copy(update={"ways": {_CANDIDATE: own.way_of(variant)}})
        renamed = variant.model_copy(update={"name": _CANDIDATE})
        return KernelBenchmark(kernel, (renamed,), self._layout)

    def build(self, values: Params, target: Target) -> Built:
        benchmark = self.benchmark(values)
        return benchmark.build(target, benchmark.variants[0], self.llvm)

    def check(self) -> None:
        """Shows at once a mistake that the search would meet again and again."""
        self.benchmark({})
        self.admits({})
        for name, values in self.axes.items():
            for changed in ({name: values[0]}, {name: values[-1]}):
                if isinstance(self.subject, Kernel) and self.admits(changed):
                    self._check_if_it_loads(changed)

    def _check_if_it_loads(self, values: Params) -> None:
        try:
            own = self.point.subject(values)
        except InputError:
            return  # That candidate will be recorded as a failure.
        assert isinstance(own, Kernel)
        self._check_same_job(own, values)

    @cached_property
    def _layout(self) -> Layout | None:
        """The defaults' inputs and answers, unless the reference makes each candidate's own."""
        assert isinstance(self.subject, Kernel)
        reference = Reference(self.subject.reference) if self.subject.reference else None
        is_own = reference and reference.has_answers and any(map(reference.takes, self.axes))
        return None if is_own else lay_out(self.subject)

    def _check_same_job(self, own: Kernel, values: Params) -> None:
        assert isinstance(self.subject, Kernel)
        changed = self.subject.signature.changed_in(own.signature)
        if names := [each.name for each in changed if each.is_output or self._layout]:
            raise self.point.definition.space.at.error(
                f"{params_text(values)} changes {listed(names)}, so it would do another job, and "
                "a smaller job would win. Search what changes only the code, scalars and scratch "
                "buffers; give sizes with --param."
            )

    def _variant_of(self, subject: Subject) -> Variant:
        return variants_for(subject, self.inventory.variants, [self.variant])[0]


def code_of(built: Built) -> str:
    """Equal for two builds that run the same bytes on the same data."""
    contender = built.contender
    return hash_of([digest(contender.executable), sorted(contender.files)])[:16]


def tasks_of(request: Request, inventory: Inventory, listen: Listener) -> list[Task]:
    """A `--param` of the space narrows it, and any other gives shapes."""
    for flag, given in (("--variant", request.variants), ("--llvm", request.llvm)):
        if len(given) > 1:
            raise InputError(f"A search takes one {flag}. Run orch tune once for each.")
    if not (names := request.kernels or inventory.kernels):
        raise InputError("Name what to tune with -k, as in: orch tune -k matmul_scheduled")
    normalise = normaliser(request.llvm, listen)
    points, _ = load_points(
        names, request.params, request.dtypes, normalise, threads=request.threads
    )
    tasks = [*_tasks(points, request, inventory, listen)]
    if not tasks:
        raise points[0].definition.space.at.error(
            "there is no 'space' to search. Add one to the manifest, as in "
            "space: {TILE: [8, 16, 32]}, with each name's default in 'params'."
        )
    for task in tasks:
        task.check()
    return tasks


def _tasks(
    points: list[Point], request: Request, inventory: Inventory, listen: Listener
) -> Iterator[Task]:
    seen = []
    for point in points:
        space, declared = point.definition.space, point.definition.params
        point = point._replace(params=point.params | {name: declared[name] for name in space.axes})
        if not space.axes or point in seen:
            continue
        seen.append(point)
        subject = point.subject()
        is_prebuilt = isinstance(subject, Program) and subject.prebuilt
        (variant,) = request.variants or [PREBUILT.name if is_prebuilt else USUAL_VARIANT]
        check_variant_names([subject], inventory.variants, [variant])
        axes = {
            name: tuple(
                conformed(each, declared[name]) for each in request.params.get(name, values)
            )
            for name, values in space.axes.items()
        }
        (llvm,) = open_llvms(specs_for(request.llvm, subject.flags.llvm), listen)
        yield Task(point, axes, variant, inventory, llvm)

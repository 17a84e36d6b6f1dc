"""One kernel at one shape, and its build for any point of its space."""

from collections.abc import Iterator
from dataclasses import dataclass

from orchestrator.display.units import listed
from orchestrator.kinds.benchmark import Benchmark, Built
from orchestrator.kinds.kind import Reading
from orchestrator.kinds.points import Point, find_named, load_points
from orchestrator.schema.base import Params, kernel_label, params_text
from orchestrator.schema.build import Target
from orchestrator.schema.case import Case
from orchestrator.schema.errors import InputError
from orchestrator.schema.events import Listener
from orchestrator.schema.inventory import Inventory
from orchestrator.schema.request import Request
from orchestrator.schema.variant import PREBUILT, USUAL_VARIANT, Variant
from orchestrator.toolchain.cache import hash_of
from orchestrator.toolchain.compile.lowering import normaliser
from orchestrator.toolchain.llvm import Llvm, open_llvms, specs_for
from orchestrator.workspace.params.space import Axes
from orchestrator.workspace.params.values import conformed
from orchestrator.workspace.variants import check_variant_names, variants_for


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
        self.standard = self.point.benchmark()
        self.defaults = {name: self.point.params[name] for name in self.axes}
        self.shape = {n: value for n, value in self.point.params.items() if n not in self.axes}
        self.label = kernel_label(
            self.standard.name, self.shape, self.point.dtype, self.point.threads
        )

    def case(self, device: str) -> Case:
        case = self.standard.case(device, self.variant, self.llvm.info.name)
        return case.model_copy(update={"params": self.shape, "tunables": ()})

    def admits(self, values: Params) -> bool:
        return self.point.definition.space.admits(self.point.params | values, self.point.dtype)

    def fingerprint(self, values: Params) -> str:
        own = self.point.benchmark(values)
        return own.fingerprint(self._variant_of(own))

    def benchmark(self, values: Params) -> Benchmark:
        """Returns the candidate with these values. Raises InputError if the manifest breaks."""
        own = self.point.benchmark(values)
        self._check_same_job(own, values)
        candidate = self.standard.candidate(own, self._variant_of(own))
        candidate.prepare()
        return candidate

    def build(self, values: Params, target: Target) -> Built:
        benchmark = self.benchmark(values)
        return benchmark.build(target, benchmark.variants[0], self.llvm)

    def check(self) -> None:
        """Shows at once a mistake that the search would meet again and again."""
        self.benchmark({})
        self.admits({})
        for name, values in self.axes.items():
            for changed in ({name: values[0]}, {name: values[-1]}):
                if self.admits(changed):
                    self._check_if_it_loads(changed)

    def _check_if_it_loads(self, values: Params) -> None:
        try:
            own = self.point.benchmark(values)
        except InputError:
            return  # That candidate will be recorded as a failure.
        self._check_same_job(own, values)

    def _check_same_job(self, own: Benchmark, values: Params) -> None:
        if names := self.standard.changed_job(own):
            raise self.point.definition.space.at.error(
                f"{params_text(values)} changes {listed(names)}, so it would do another job, and "
                "a smaller job would win. Search what changes only the code, scalars and scratch "
                "buffers; give sizes with --param."
            )

    def _variant_of(self, benchmark: Benchmark) -> Variant:
        return variants_for(benchmark.subject, self.inventory.variants, [self.variant])[0]


def code_of(built: Built) -> str:
    """Returns a build's code as the text that a journal keeps."""
    return hash_of([built.code.executable_sha256, built.code.layout_sha256])[:16]


def tasks_of(request: Request, inventory: Inventory, listen: Listener) -> list[Task]:
    """A `--param` of the space narrows it, and any other gives shapes."""
    for flag, given in (("--variant", request.variants), ("--llvm", request.llvm)):
        if len(given) > 1:
            raise InputError(f"A search takes one {flag}. Run orch tune once for each.")
    if not (names := request.kernels or inventory.kernels):
        raise InputError("Name what to tune with -k, as in: orch tune -k matmul_scheduled")
    reading = Reading(request, normaliser(request.llvm, listen), listen=listen)
    points = load_points(find_named(names), reading)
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
        benchmark = point.benchmark()
        subject, is_prebuilt = benchmark.subject, benchmark.usual_baseline == PREBUILT.name
        (variant,) = request.variants or [PREBUILT.name if is_prebuilt else USUAL_VARIANT]
        check_variant_names([subject], inventory.variants, [variant])
        axes = {
            name: tuple(
                conformed(each, declared[name]) for each in request.params.get(name, values)
            )
            for name, values in space.axes.items()
        }
        (llvm,) = open_llvms(specs_for(request.llvm, benchmark.oldest_llvm), listen)
        yield Task(point, axes, variant, inventory, llvm)

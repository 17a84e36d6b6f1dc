"""From a request to a plan. All that can be wrong with the user's files shows here, at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

from orchestrator.devices.jobs import DEFAULT_BUDGET_S, Sampling
from orchestrator.devices.targets import target_for_profile
from orchestrator.harness.layout import lay_out
from orchestrator.kinds.benchmark import Benchmark, case_of
from orchestrator.kinds.kernel.benchmark import KernelBenchmark
from orchestrator.kinds.points import load_points
from orchestrator.kinds.program.benchmark import ProgramBenchmark
from orchestrator.kinds.tuned import Tuning, with_winners
from orchestrator.schema.base import kernel_label
from orchestrator.schema.build import Target
from orchestrator.schema.errors import InputError
from orchestrator.schema.events import Listener, Notice, ignore
from orchestrator.schema.inventory import Inventory
from orchestrator.schema.kernel import DEFAULT_KERNEL
from orchestrator.schema.layout import Layout
from orchestrator.schema.program import Program
from orchestrator.schema.request import Request
from orchestrator.schema.results import Case
from orchestrator.schema.variant import BASELINE, PREBUILT, Variant
from orchestrator.system.files import storable
from orchestrator.system.operation import operation
from orchestrator.toolchain.compile.lowering import normaliser
from orchestrator.toolchain.llvm import (
    DEFAULT_VERSION,
    Llvm,
    name_without_download,
    specs_for,
    version_to_download,
)
from orchestrator.workspace.inventory.load import inventory_of
from orchestrator.workspace.kernels.lookup import is_model, model_origin
from orchestrator.workspace.variants import Subject, check_variant_names, variants_for

MAX_CASES = 50_000


@dataclass(frozen=True)
class Plan:
    request: Request
    inventory: Inventory
    benchmarks: tuple[Benchmark, ...]
    sampling: Sampling = field(default_factory=Sampling)
    tunings: tuple[Tuning, ...] = ()

    @property
    def llvm_specs(self) -> Sequence[str]:
        own = (benchmark.llvm or DEFAULT_VERSION for benchmark in self.benchmarks)
        return self.request.llvm or [*dict.fromkeys(own)]

    def notices(self, llvms: Sequence[Llvm]) -> list[str]:
        """Where the tuned values are missing, or may no longer be the best."""
        return [*dict.fromkeys(text for each in self.tunings for text in each.doubts(llvms))]

    def cases(self, devices: Sequence[str], llvms: Sequence[str]) -> Iterator[Case]:
        for benchmark, device, llvm in product(self.benchmarks, devices, llvms):
            if benchmark.takes(llvm) and benchmark.is_for(device):
                yield from (case_of(device, benchmark, each, llvm) for each in benchmark.variants)


def preview(request: Request, listen: Listener) -> list[Case]:
    """The cases of a request. Only a bare .mlir file is worth a download."""
    specs = request.llvm or (None,)
    match = not any(map(version_to_download, specs))
    plan = make_plan(request, listen, match=match, fetch=False)
    for name, reason in plan.inventory.skipped.items():
        listen(Notice(f"{name}: skipped: {reason}"))
    for notice in plan.notices(()):
        listen(Notice(notice))
    llvms = [name_without_download(spec) for spec in plan.llvm_specs]
    return list(plan.cases([device.name for device in plan.inventory.devices], llvms))


@operation()
def make_plan(
    request: Request,
    listen: Listener = ignore,
    match: bool = True,
    fetch: bool = True,
    stand_in: str | None = None,
) -> Plan:
    """`stand_in` is the profile whose tuned values are wanted, where there is no device."""
    inventory = inventory_of(request)
    paths = {"hosts": request.hosts, "tuned": request.tuned, "inputs": request.inputs}
    absolute = {key: storable(str(Path(path).absolute())) for key, path in paths.items() if path}
    request = request.model_copy(update=absolute)
    names = request.kernels or inventory.kernels or (DEFAULT_KERNEL,)
    models = [model_origin(name, Path()) for name in names if is_model(name, Path())]
    if not models:
        return _of_kernels(names, request, inventory, listen, match, fetch, stand_in)
    if len(models) < len(names):
        raise InputError(
            "Models are measured against ONNX Runtime, and kernels against opt0_llc0, so they "
            "cannot share a run. Give each kind its own, with -k."
        )
    from orchestrator.kinds.model.benchmark import plan_models

    request = request.model_copy(update={"kernels": tuple(dict.fromkeys(models))})
    request, benchmarks, sampling = plan_models(request, inventory, stand_in, listen)
    return Plan(request, inventory, benchmarks, sampling)


def _of_kernels(
    names: Sequence[str],
    request: Request,
    inventory: Inventory,
    listen: Listener,
    match: bool,
    fetch: bool,
    stand_in: str | None,
) -> Plan:
    normalise = normaliser(request.llvm, listen, fetch)
    points, unparsed = load_points(
        names,
        request.params,
        request.dtypes,
        normalise,
        match,
        keep_unparsed=True,
        threads=request.threads,
    )
    tunings = with_winners(points, request, inventory, stand_in)
    kernels = [*(each.subject for each in tunings), *unparsed]
    # As they can be found again from another folder.
    origins = names if "all" in names else tuple(dict.fromkeys(k.origin for k in kernels))
    request = request.model_copy(update={"kernels": origins})
    if request.baseline == BASELINE and all(isinstance(k, Program) and k.prebuilt for k in kernels):
        request = request.model_copy(update={"baseline": PREBUILT.name})
    baseline = () if request.baseline == BASELINE else (request.baseline,)
    check_variant_names(kernels, inventory.variants, (*request.variants, *baseline))
    only = (*request.variants, *baseline) if request.variants else ()
    served = [*(each.devices for each in tunings), *[None] * len(unparsed)]
    chosen = [
        (kernel, variants_for(kernel, inventory.variants, only), devices)
        for kernel, devices in zip(kernels, served, strict=True)
    ]
    cells = sum(len(variants) * len(own or inventory.devices) for _, variants, own in chosen)
    if (count := cells * max(len(request.llvm), 1)) > MAX_CASES:
        raise InputError(
            f"That is {count:,} cases, and a run takes {MAX_CASES:,}. "
            "Choose fewer with -d, -k, --variant or --param."
        )
    benchmarks = tuple(_benchmarks(chosen, request.llvm))
    sampling = Sampling(request.budget_s or DEFAULT_BUDGET_S)
    return Plan(request, inventory, benchmarks, sampling, tuple(tunings))


def _benchmarks(
    chosen: Sequence[tuple[Subject, tuple[Variant, ...], frozenset[str] | None]],
    llvms: Sequence[str],
) -> Iterator[Benchmark]:
    layouts: dict[object, Layout] = {}  # The number of threads changes none.
    for subject, variants, devices in (each for each in chosen if each[1]):
        benchmark: Benchmark
        if isinstance(subject, Program):
            benchmark = ProgramBenchmark(subject, variants)
        else:
            if (size := kernel_label(subject.name, subject.params, subject.dtype)) not in layouts:
                layouts[size] = lay_out(subject)
            benchmark = KernelBenchmark(subject, variants, layouts[size])
        benchmark.llvm = None if llvms else specs_for((), subject.flags.llvm)[0]
        benchmark.devices = devices
        yield benchmark


def without_device(profile: str | None) -> tuple[str, Target]:
    """The name that stands in for a device's, and what to build for. Its CPU is not yet settled."""
    target, found = target_for_profile(profile)
    return found.name if found and profile else "this-machine", target

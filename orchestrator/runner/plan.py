"""From a request to a plan. All that can be wrong with the user's files shows here, at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

from orchestrator.devices.jobs import DEFAULT_BUDGET_S, Sampling
from orchestrator.devices.targets import target_for_profile
from orchestrator.runner.benchmark import Benchmark, case_of
from orchestrator.runner.kernel import KernelBenchmark
from orchestrator.runner.programs.benchmark import ProgramBenchmark
from orchestrator.schema.base import kernel_label
from orchestrator.schema.build import Target
from orchestrator.schema.errors import InputError
from orchestrator.schema.events import Listener, Notice, ignore
from orchestrator.schema.inventory import Inventory
from orchestrator.schema.kernel import DEFAULT_KERNEL
from orchestrator.schema.layout import Layout
from orchestrator.schema.program import Program
from orchestrator.schema.results import Case, Request
from orchestrator.schema.variant import BASELINE, PREBUILT, Variant
from orchestrator.system.files import storable
from orchestrator.system.operation import operation
from orchestrator.toolchain.compile.lowering import normaliser
from orchestrator.toolchain.cpus import settle_cpu
from orchestrator.toolchain.harness.layout import lay_out
from orchestrator.toolchain.llvm import Llvm, name_without_download, open_llvms, version_to_download
from orchestrator.workspace.inventory.load import inventory_of
from orchestrator.workspace.kernels.load import load_subjects
from orchestrator.workspace.variants import Subject, check_variant_names, variants_for

MAX_CASES = 50_000


@dataclass(frozen=True)
class Plan:
    request: Request
    inventory: Inventory
    benchmarks: tuple[Benchmark, ...]
    sampling: Sampling = field(default_factory=Sampling)

    def cases(self, devices: Sequence[str], llvms: Sequence[str]) -> Iterator[Case]:
        for benchmark, device, llvm in product(self.benchmarks, devices, llvms):
            yield from (case_of(device, benchmark, variant, llvm) for variant in benchmark.variants)


def preview(request: Request, listen: Listener) -> list[Case]:
    """The cases of a request. Only a bare .mlir file is worth a download."""
    specs = request.llvm or (None,)
    plan = make_plan(request, listen, match=not any(map(version_to_download, specs)))
    for name, reason in plan.inventory.skipped.items():
        listen(Notice(f"{name}: skipped: {reason}"))
    llvms = [name_without_download(spec) for spec in specs]
    return list(plan.cases([device.name for device in plan.inventory.devices], llvms))


@operation()
def make_plan(request: Request, listen: Listener = ignore, match: bool = True) -> Plan:
    inventory = inventory_of(request)
    if request.hosts:
        request = request.model_copy(
            update={"hosts": storable(str(Path(request.hosts).absolute()))}
        )
    names = request.kernels or inventory.kernels or (DEFAULT_KERNEL,)
    normalise = normaliser(request.llvm, listen)
    kernels = load_subjects(
        names,
        request.params,
        request.dtypes,
        normalise,
        match,
        keep_unparsed=True,
        threads=request.threads,
    )
    # As they can be found again from another folder.
    origins = names if "all" in names else tuple(dict.fromkeys(k.origin for k in kernels))
    request = request.model_copy(update={"kernels": origins})
    if request.baseline == BASELINE and all(isinstance(k, Program) and k.prebuilt for k in kernels):
        request = request.model_copy(update={"baseline": PREBUILT.name})
    baseline = () if request.baseline == BASELINE else (request.baseline,)
    check_variant_names(kernels, inventory.variants, (*request.variants, *baseline))
    only = (*request.variants, *baseline) if request.variants else ()
    chosen = [(kernel, variants_for(kernel, inventory.variants, only)) for kernel in kernels]
    builds = sum(len(variants) for _, variants in chosen) * max(len(request.llvm), 1)
    if (count := builds * len(inventory.devices)) > MAX_CASES:
        raise InputError(
            f"That is {count:,} cases, and a run takes {MAX_CASES:,}. "
            "Choose fewer with -d, -k, --variant or --param."
        )
    benchmarks = tuple(_benchmarks(chosen))
    return Plan(request, inventory, benchmarks, Sampling(request.budget_s or DEFAULT_BUDGET_S))


def _benchmarks(chosen: Sequence[tuple[Subject, tuple[Variant, ...]]]) -> Iterator[Benchmark]:
    layouts: dict[object, Layout] = {}  # The number of threads changes none.
    for subject, variants in (each for each in chosen if each[1]):
        if isinstance(subject, Program):
            yield ProgramBenchmark(subject, variants)
            continue
        if (size := kernel_label(subject.name, subject.params, subject.dtype)) not in layouts:
            layouts[size] = lay_out(subject)
        yield KernelBenchmark(subject, variants, layouts[size])


def without_device(
    profile: str | None, llvm: Sequence[str], listen: Listener
) -> tuple[str, Target, tuple[Llvm, ...]]:
    """The name that stands in for a device's, what to build for, and with what."""
    target, found = target_for_profile(profile)
    llvms = open_llvms(llvm, listen)
    return found.name if found and profile else "this-machine", settle_cpu(target, llvms), llvms

"""From a request to a plan. All that can be wrong with the user's files shows here, at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestrator.runner.builds import Recipe
from orchestrator.schema.errors import InputError
from orchestrator.schema.inventory import Inventory
from orchestrator.schema.kernel import Kernel
from orchestrator.schema.layout import Layout
from orchestrator.schema.results import Case, Request
from orchestrator.schema.variant import BASELINE, Variant
from orchestrator.toolchain.harness.layout import lay_out
from orchestrator.toolchain.llvm import DEFAULT_VERSION, Llvm, name_without_download
from orchestrator.workspace.inventory.load import load_inventory
from orchestrator.workspace.kernels.load import load_kernels
from orchestrator.workspace.variants import check_variant_names, variants_for

DEFAULT_KERNEL = "vec_add"
MAX_CASES = 50_000


@dataclass(frozen=True)
class Subject:
    """One kernel at one size. Its variants are measured against each other."""

    kernel: Kernel
    variants: tuple[Variant, ...]
    layout: Layout

    def recipes(self, llvms: Sequence[Llvm]) -> list[Recipe]:
        return [Recipe(self.kernel, self.layout, v, llvm) for llvm in llvms for v in self.variants]


@dataclass(frozen=True)
class Plan:
    request: Request
    inventory: Inventory
    subjects: tuple[Subject, ...]

    def cases(self, devices: Sequence[str], llvms: Sequence[str]) -> Iterator[Case]:
        for subject in self.subjects:
            for device in devices:
                for llvm in llvms:
                    for variant in subject.variants:
                        yield _case(device, subject.kernel, variant, llvm)

    def preview(self) -> list[Case]:
        """The cases, with no download."""
        llvms = [name_without_download(spec) for spec in self.request.llvm or [DEFAULT_VERSION]]
        return list(self.cases([device.name for device in self.inventory.devices], llvms))


def make_plan(request: Request) -> Plan:
    inventory = load_inventory(Path(request.hosts) if request.hosts else None, request.devices)
    if request.hosts:
        request = request.model_copy(update={"hosts": str(Path(request.hosts).absolute())})
    names = request.kernels or inventory.kernels or (DEFAULT_KERNEL,)
    kernels = load_kernels(names, request.params, request.dtypes)
    # As they can be found again from another folder.
    origins = names if "all" in names else tuple(dict.fromkeys(k.origin for k in kernels))
    request = request.model_copy(update={"kernels": origins})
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
    subjects = tuple(Subject(k, variants, lay_out(k)) for k, variants in chosen if variants)
    return Plan(request, inventory, subjects)


def case_of(device: str, recipe: Recipe) -> Case:
    return _case(device, recipe.kernel, recipe.variant, recipe.llvm.info.name)


def _case(device: str, kernel: Kernel, variant: Variant, llvm: str) -> Case:
    return Case(
        device=device,
        kernel=kernel.name,
        params=kernel.params,
        dtype=kernel.dtype,
        variant=variant.name,
        llvm=llvm,
    )

"""`orch bisect`: the first slow commit or LLVM, by paired runs against the good build."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestrator.devices.lab import visit_all
from orchestrator.runner.builds import Builder, Built
from orchestrator.runner.plan import Plan, Subject, make_plan
from orchestrator.schema.build import Target
from orchestrator.schema.errors import BuildError, DeviceError, InputError
from orchestrator.schema.events import Listener
from orchestrator.schema.inventory import Device, Inventory
from orchestrator.schema.results import DeviceRecord, Request
from orchestrator.toolchain.cpus import settle_cpu
from orchestrator.toolchain.llvm import Llvm, open_llvms
from orchestrator.tracking.bisect.models import Bisection, Suspect
from orchestrator.tracking.bisect.repository import Repository
from orchestrator.tracking.bisect.trials import Trials
from orchestrator.tracking.compare.rerun import Rules
from orchestrator.workspace.inventory.load import load_inventory
from orchestrator.workspace.kernels.lookup import ALL, find_kernel


@dataclass(frozen=True)
class _Bench:
    device: Device
    target: Target
    llvms: Sequence[Llvm]


def bisect_commits(
    request: Request, good_ref: str, bad_ref: str, rules: Rules, listen: Listener
) -> Bisection:
    if len(request.llvm) > 1:
        raise InputError("Bisect commits or LLVMs, not both. Give one --llvm, or no --good.")
    # The working tree's own files may be in any state, so they are not loaded.
    inventory = load_inventory(Path(request.hosts) if request.hosts else None, request.devices)
    names = request.kernels or inventory.kernels
    if len(names) != 1 or names[0] == ALL:
        raise InputError("Bisect follows one kernel. Name its folder with -k.")
    manifest = find_kernel(names[0], Path())
    repository = Repository.around(manifest)
    good = repository.commit(good_ref)
    suspects, parents = repository.between(good, repository.commit(bad_ref))
    bench = _bench(inventory, request, rules, listen)

    def build(commit: Suspect) -> Built:
        with repository.files_at(commit) as tree:
            there = tree / manifest.relative_to(repository.root)
            try:
                if not there.exists():
                    raise InputError(f"{there} is not in this commit.")
                asked = request.model_copy(update={"kernels": (str(there),)})
                return _build(_only_subject(make_plan(asked)), bench.llvms[0], bench.target)
            except (InputError, BuildError) as error:
                raise BuildError(str(error).replace(f"{tree}/", "")) from None

    return Trials(good, suspects, build, bench.device, rules, listen).search(parents)


def bisect_llvms(request: Request, rules: Rules, listen: Listener) -> Bisection:
    plan = make_plan(request)
    subject = _only_subject(plan)
    bench = _bench(plan.inventory, request, rules, listen)
    llvms = {llvm.info.name: llvm for llvm in bench.llvms}
    good, *suspects = (Suspect(name=n, title=f"LLVM {v.info.version}") for n, v in llvms.items())

    def build(toolchain: Suspect) -> Built:
        return _build(subject, llvms[toolchain.name], bench.target)

    parents = [[number - 1] if number else [] for number in range(len(suspects))]
    return Trials(good, suspects, build, bench.device, rules, listen).search(parents)


def _only_subject(plan: Plan) -> Subject:
    if (count := sum(len(subject.variants) for subject in plan.subjects)) != 1:
        raise InputError(
            f"Bisect follows one case, and these options give {count}. "
            "Choose one with -k, --variant, --param and --dtype."
        )
    return plan.subjects[0]


def _build(subject: Subject, llvm: Llvm, target: Target) -> Built:
    with Builder() as builder:
        return builder.start(subject.recipes([llvm])[0], target).result()


def _bench(inventory: Inventory, request: Request, rules: Rules, listen: Listener) -> _Bench:
    if len(inventory.devices) != 1:
        names = ", ".join(device.name for device in inventory.devices) or "none is configured"
        raise InputError(f"Bisect runs on one device. Choose it with -d: {names}.")
    device = inventory.devices[0]
    records: list[DeviceRecord] = []

    def note(record: DeviceRecord) -> tuple[()]:
        records.append(record)
        return ()

    if device.transport != "qemu":
        for failure in visit_all([device], note, "bisect", rules.limits, listen).values():
            raise DeviceError(f"{device.name}: {failure.message}")
    if not records or records[0].emulated:
        raise InputError(f"{device.name} is emulated, so its times get no verdict. Choose another.")
    llvms = open_llvms(request.llvm, listen)
    return _Bench(device, settle_cpu(records[0].target, llvms), llvms)

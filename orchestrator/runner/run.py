"""`orch run`: plan, build, visit every device, and store each case as it finishes."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestrator.devices.jobs import DEFAULT_BUDGET_S, Limits, Outcome, Sampling
from orchestrator.devices.lab import Failure, ready_devices, visit_all
from orchestrator.results.store.folder import RunFolder
from orchestrator.results.store.runs import create_run, find_run, read_info, read_run
from orchestrator.runner.builds import Builder
from orchestrator.runner.jobs import Workshop
from orchestrator.runner.plan import Plan, make_plan
from orchestrator.runner.provenance import Archive, describe_run
from orchestrator.runner.recorder import Recorder
from orchestrator.runner.resume import Backlog, backlog_of, missing_cases, resumed_request
from orchestrator.schema.errors import InputError, StoreError
from orchestrator.schema.events import Listener, Notice
from orchestrator.schema.inventory import Device
from orchestrator.schema.results import Request, Run
from orchestrator.toolchain.llvm import Llvm, open_llvms


@dataclass(frozen=True)
class Finished:
    path: Path
    run: Run
    interrupted: bool

    @property
    def exit_status(self) -> int:
        statuses = {result.status for result in self.run.results}
        all_well = "ok" in statuses and statuses <= {"ok", "skipped"}
        return 130 if self.interrupted else 0 if all_well else 1


def run_plan(
    plan: Plan, results: Path, limits: Limits, listen: Listener, sampling: Sampling | None = None
) -> Finished:
    """An interrupt while devices are at work is no error: the run so far is returned."""
    devices, notices = _devices(plan, listen)
    llvms = open_llvms(plan.request.llvm, listen)
    info = describe_run(plan, [device.name for device in devices], llvms, notices)
    with create_run(results, info).writing() as folder:
        backlog = Backlog(frozenset(case.key for case in info.planned))
        whole = _carry_out(plan, devices, llvms, folder, backlog, limits, sampling, listen)
    return Finished(folder.path, read_run(folder.path, listen), interrupted=not whole)


def resume_run(
    ref: str, given: Request, results: Path, limits: Limits, listen: Listener
) -> Finished:
    """Measures the cases of a stored run that have no good result."""
    with RunFolder(find_run(results, ref)).writing() as folder:
        plan = make_plan(resumed_request(read_info(folder.path).request, given))
        devices, _ = _devices(plan, listen)
        llvms = open_llvms(plan.request.llvm, listen)
        stored = read_run(folder.path, listen)
        missing = missing_cases(stored, plan, llvms)
        listen(Notice(f"{folder.path}: {len(missing)} cases to do."))
        wanted = {case.device for case in missing}
        devices = tuple(device for device in devices if device.name in wanted)
        backlog = backlog_of(stored, missing)
        whole = _carry_out(plan, devices, llvms, folder, backlog, limits, None, listen)
    return Finished(folder.path, read_run(folder.path, listen), interrupted=not whole)


def _devices(plan: Plan, listen: Listener) -> tuple[tuple[Device, ...], list[str]]:
    devices, notices = ready_devices(plan.inventory, listen)
    if not devices:
        raise InputError(
            f"{plan.inventory.path}: every chosen device was skipped. Configure one, or add "
            "`this-machine: {transport: local}`."
        )
    return devices, notices


def _carry_out(
    plan: Plan,
    devices: Sequence[Device],
    llvms: Sequence[Llvm],
    folder: RunFolder,
    backlog: Backlog,
    limits: Limits,
    sampling: Sampling | None,
    listen: Listener,
) -> bool:
    """False if it was interrupted."""
    groups = [subject.recipes(llvms) for subject in plan.subjects]
    recipes = [recipe for group in groups for recipe in group]
    recorders = {d.name: Recorder(folder, d.name, recipes, *backlog) for d in devices}
    sampling = sampling or Sampling(plan.request.budget_s or DEFAULT_BUDGET_S)
    archive = Archive(folder.path.parent)

    def give_up_on(name: str, failure: Failure) -> None:
        listen(Notice(f"{name}: {failure.message}"))
        recorders[name].save_the_rest(Outcome(failure.status, failure.message))

    try:
        with Builder() as builder:
            shop = Workshop(
                groups, llvms, plan.request.baseline, sampling, builder, archive, listen
            )
            visit_all(
                devices,
                lambda record: shop.jobs_for(record, recorders[record.name]),
                folder.path.name,
                limits,
                listen,
                give_up_on,
            )
    except KeyboardInterrupt:
        return False
    except StoreError as error:
        again = f"orch run --resume {shlex.quote(str(folder.path))}"
        raise StoreError(f"{error} To finish this run: {again}") from error
    if shop.without_counters:
        names = ", ".join(sorted(shop.without_counters))
        listen(Notice(f"No cycle counts from {names}: perf_event_open does not give them there."))
    return True

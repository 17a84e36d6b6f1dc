"""Measuring a table's kernel by the published method and by our own, in one visit to a device."""

from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from orchestrator.devices.jobs import DEFAULT_BUDGET_S, Job, Limits, Outcome, Sampling, Series
from orchestrator.devices.lab import Failure, visit_all
from orchestrator.reproduce.published import TimeTable
from orchestrator.reproduce.sheets import column_of
from orchestrator.results.store.runs import create_run
from orchestrator.runner.builds import Builder, Built, Recipe
from orchestrator.runner.jobs import Workshop
from orchestrator.runner.plan import Plan
from orchestrator.runner.provenance import Archive, describe_run
from orchestrator.runner.recorder import Recorder
from orchestrator.schema.build import Target
from orchestrator.schema.events import Listener, Notice
from orchestrator.schema.inventory import Device
from orchestrator.schema.results import DeviceRecord
from orchestrator.schema.variant import Variant
from orchestrator.toolchain.llvm import Llvm

FOLDER = "reproduced"
"""Within the results folder, where no list of runs looks."""


def published_target(target: Target, variant: Variant, cpu: str | None) -> Target:
    """With none of the probed tuning. Without `cpu`, the one each tool takes when given none."""
    is_arm = target.arch == "aarch64"
    is_mac_clang = is_arm and target.os == "macos" and variant.clang is not None
    cpus = (cpu or ("apple-m1" if is_mac_clang else "generic"),)
    return target.model_copy(update={"cpus": cpus, "features": ("+neon",) if is_arm else ()})


class _PublishedBuilder(Builder):
    def __init__(self, cpu: str | None) -> None:
        super().__init__()
        self._cpu = cpu

    def start(self, recipe: Recipe, target: Target) -> Future[Built]:
        return super().start(recipe, published_target(target, recipe.variant, self._cpu))


@dataclass(frozen=True)
class _Side:
    """The run of one method."""

    path: Path
    shop: Workshop
    recorders: dict[str, Recorder]


def measure_both(
    table: TimeTable,
    plan: Plan,
    devices: Sequence[Device],
    llvm: Llvm,
    results: Path,
    limits: Limits,
    listen: Listener,
) -> tuple[Path, Path]:
    """The folders of the published method's run and of our own."""
    names, home = [device.name for device in devices], results / FOLDER
    sampling, archive = Sampling(plan.request.budget_s or DEFAULT_BUDGET_S), Archive(home)
    calls = (table.method.warmup_calls, table.method.timed_calls)
    # A toolchain's name is part of a case, so these cases never join ordinary ones, even if copied.
    marked = replace(
        llvm, info=llvm.info.model_copy(update={"name": f"{llvm.info.name}-published"})
    )

    with ExitStack() as stack:
        builder = stack.enter_context(Builder())
        cpus = {None, *(column.cpu for column in table.columns)}
        untuned = {cpu: stack.enter_context(_PublishedBuilder(cpu)) for cpu in cpus}

        def open_side(toolchain: Llvm, *notices: str) -> _Side:
            info = describe_run(plan, names, [toolchain], notices)
            folder = stack.enter_context(create_run(home, info).writing())
            recipes = plan.subjects[0].recipes([toolchain])
            keys = {case.key for case in info.planned}
            shop = Workshop(
                [recipes], [toolchain], table.baseline, sampling, builder, archive, listen
            )
            return _Side(folder.path, shop, {n: Recorder(folder, n, recipes, keys) for n in names})

        theirs = open_side(marked, f"Measured by the method of '{table.title}', not by orch's own.")
        ours = open_side(llvm)

        def prepare(record: DeviceRecord) -> list[Job]:
            column = column_of(table, record)
            rounds = {"min_rounds": 1, "max_rounds": 1} if record.emulated else {}
            shop = replace(
                theirs.shop,
                builder=untuned[column.cpu if column else None],
                sampling=replace(sampling, fixed_calls=calls, **rounds),
            )
            jobs = ours.shop.jobs_for(record, ours.recorders[record.name])
            # Our own jobs measure the ceilings, if they are unknown.
            return jobs + [
                replace(job, label=f"{job.label} as published")
                for job in shop.jobs_for(record, theirs.recorders[record.name])
                if isinstance(job, Series)
            ]

        def give_up(name: str, failure: Failure) -> None:
            listen(Notice(f"{name}: {failure.message}"))
            for side in (theirs, ours):
                side.recorders[name].save_the_rest(Outcome(failure.status, failure.message))

        visit_all(devices, prepare, theirs.path.name, limits, listen, give_up)
    return theirs.path, ours.path

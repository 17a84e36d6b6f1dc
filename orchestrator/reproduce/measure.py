"""Measuring a table's kernel by the published method and by our own, in one visit to a device."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from orchestrator.devices.jobs import Job, Series
from orchestrator.reproduce.published import TimeTable
from orchestrator.reproduce.sheets import column_of
from orchestrator.runner.plan import Plan
from orchestrator.runner.run import carry_out, new_run
from orchestrator.schema.build import Target
from orchestrator.schema.events import Listener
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


def measure_both(
    table: TimeTable, plan: Plan, devices: Sequence[Device], llvm: Llvm, listen: Listener
) -> tuple[Path, Path]:
    """The folders of the published method's run and of our own."""
    calls = (table.method.warmup_calls, table.method.timed_calls)
    # A toolchain's name is part of a case, so these cases never join ordinary ones, even if copied.
    marked = replace(
        llvm, info=llvm.info.model_copy(update={"name": f"{llvm.info.name}-published"})
    )
    notice = f"Measured by the method of '{table.title}', not by orch's own."
    with (
        new_run(plan, devices, [marked], [notice], listen) as theirs,
        new_run(plan, devices, [llvm], [], listen) as ours,
    ):

        def jobs_for(record: DeviceRecord) -> list[Job]:
            column = column_of(table, record)
            untuned = partial(published_target, cpu=column.cpu if column else None)
            rounds = {"min_rounds": 1, "max_rounds": 1} if record.emulated else {}
            sampling = replace(plan.sampling, fixed_calls=calls, **rounds)
            # Our own jobs measure the ceilings, if they are unknown.
            return ours.jobs_for(record) + [
                replace(job, label=f"{job.label} as published")
                for job in theirs.jobs_for(record, sampling, untuned)
                if isinstance(job, Series)
            ]

        carry_out([theirs, ours], devices, jobs_for)
    return theirs.folder.path, ours.folder.path

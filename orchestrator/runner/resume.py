"""What is left to do of a stored run, and whether today's files still describe that run."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from orchestrator.runner.plan import Plan
from orchestrator.schema.errors import BuildError, InputError
from orchestrator.schema.request import Request
from orchestrator.schema.results import Case, Run
from orchestrator.toolchain.llvm import Llvm

_VERDICTS = ("wrong_answer", "crashed", "timeout", "invalid_output")


class Backlog(NamedTuple):
    """What a run has still to do, as keys of cases."""

    missing: frozenset[object]
    judged: frozenset[object] = frozenset()
    """Missing ones that ran and failed. That says more than a device that does not answer now."""
    unpaired: frozenset[object] = frozenset()
    """Good ones whose baseline failed. They get a speed-up only by running beside it."""


def backlog_of(run: Run, missing: Sequence[Case]) -> Backlog:
    keys = frozenset(case.key for case in missing)
    baseline = {"variant": run.info.request.baseline}
    return Backlog(
        keys,
        frozenset(r.planned_case.key for r in run.results if r.series and r.status in _VERDICTS),
        frozenset(
            result.planned_case.key
            for result in run.results
            if result.status == "ok"
            and not result.baseline_launches
            and result.planned_case.model_copy(update=baseline).key in keys
        ),
    )


def resumed_request(stored: Request, given: Request) -> Request:
    """Options given beside --resume narrow the run down, or say where its files now are."""
    if given.baseline not in (Request().baseline, stored.baseline):
        raise InputError(
            f"The run's baseline is {stored.baseline}. Resume it as it is; then "
            f"orch report --baseline {given.baseline} shows the other."
        )
    overrides = {name: value for name, value in given if value != getattr(Request(), name)}
    return stored.model_copy(update=overrides)


def missing_cases(run: Run, plan: Plan, llvms: Sequence[Llvm]) -> list[Case]:
    _check_unchanged(run, plan, llvms)
    statuses = {result.planned_case.key: result.status for result in run.results}
    planned_devices = {case.device for case in run.info.planned}
    devices = [device.name for device in plan.inventory.devices if device.name in planned_devices]
    cases = list(plan.cases(devices, [llvm.info.name for llvm in llvms]))
    if new := next((case for case in cases if case.key not in statuses), None):
        raise InputError(
            f"Run {run.info.run_id} did not plan {new.kernel} {new.params} in {new.variant} with "
            f"LLVM {new.llvm}. Resume with no other options, or start a new run."
        )
    return [case for case in cases if statuses[case.key] != "ok"]


def _check_unchanged(run: Run, plan: Plan, llvms: Sequence[Llvm]) -> None:
    """One run's table must not mix two versions of a kernel or a compiler."""
    then = {toolchain.name: toolchain.digest for toolchain in run.info.toolchains}
    changed = [
        f"LLVM {llvm.info.name}"
        for llvm in llvms
        if then.get(llvm.info.name, llvm.info.digest) != llvm.info.digest
    ]
    measured = {
        result.planned_case.job: result.artifacts.kernel
        for result in run.results
        if result.status == "ok" and result.artifacts
    }
    for kernel in plan.benchmarks:
        now = {hashlib.sha256(each).hexdigest() for each in kernel.definitions}
        identity = (kernel.name, tuple(sorted(kernel.params.items())), kernel.dtype, kernel.threads)
        if identity in measured and measured[identity] not in now:
            changed.append(f"the kernel {kernel.name}")
    if not changed:
        changed += (f"a file that {name} includes" for name in _with_other_files(run, plan, llvms))
    if changed:
        raise InputError(
            f"Since run {run.info.run_id}, {changed[0]} has changed, so old and new cases would "
            "not be alike. Start a new run, or undo the change."
        )


def _with_other_files(run: Run, plan: Plan, llvms: Sequence[Llvm]) -> Iterator[str]:
    """Kernels whose good cases would now be built from other headers. Only a build can tell."""
    then = {
        result.planned_case.key: result.build.included_sha256
        for result in run.results
        if result.status == "ok" and result.build
    }
    recipes = [recipe for benchmark in plan.benchmarks for recipe in benchmark.recipes(llvms)]
    orders = {
        (recipe, device.target, included)
        for recipe in recipes
        for name, device in run.devices.items()
        if (included := then.get(recipe.case(name).key))
    }
    for recipe, target, included in orders:
        with suppress(BuildError):
            if recipe.build(target).build.included_sha256 == included:
                continue
        yield recipe.benchmark.name

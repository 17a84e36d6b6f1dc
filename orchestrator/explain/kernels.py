"""Explaining each variant's code, for a profile or this machine, with no device."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from orchestrator.devices.targets import target_for_profile
from orchestrator.explain.code import explain_build
from orchestrator.explain.models import Code, Explanation
from orchestrator.schema.errors import BuildError, UnsupportedBuildError
from orchestrator.schema.events import Listener, Progress, ignore
from orchestrator.schema.kernel import Kernel
from orchestrator.schema.results import Case
from orchestrator.schema.variant import Variant
from orchestrator.system import process
from orchestrator.toolchain.cpus import settle_cpu
from orchestrator.toolchain.llvm import open_llvms
from orchestrator.workspace.variants import check_variant_names, variants_for

Job = tuple[Case, Callable[[], Code]]


def explain_kernels(
    kernels: Sequence[Kernel],
    profile: str | None = None,
    *,
    variants: Sequence[str] = (),
    inventory_variants: Sequence[Variant] = (),
    llvm: Sequence[str] = (),
    listen: Listener = ignore,
) -> tuple[Explanation, ...]:
    """One for each kernel, toolchain and variant. Without `profile`, for this machine."""
    check_variant_names(kernels, inventory_variants, variants)
    target, found = target_for_profile(profile)
    toolchains = open_llvms(llvm, listen)
    target = settle_cpu(target, toolchains)
    jobs: list[Job] = [
        (
            Case(
                device=found.name if profile and found else "this-machine",
                kernel=kernel.name,
                params=kernel.params,
                dtype=kernel.dtype,
                variant=variant.name,
                llvm=toolchain.info.name,
            ),
            partial(explain_build, toolchain, kernel, variant, target),
        )
        for kernel in kernels
        for toolchain in toolchains
        for variant in variants_for(kernel, inventory_variants, variants)
    ]
    return explain_all(jobs, listen)


def explain_all(jobs: Sequence[Job], listen: Listener) -> tuple[Explanation, ...]:
    """In parallel. A variant that does not build costs no other."""
    explanations: list[Explanation] = []
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        try:
            listen(Progress("explain", "compiling", 0, len(jobs)))
            for explanation in pool.map(_attempt, jobs):
                explanations.append(explanation)
                done = len(explanations)
                listen(Progress("explain", "compiling", done, len(jobs), done == len(jobs)))
        except KeyboardInterrupt:
            process.stop_all()
            raise
    return tuple(explanations)


def _attempt(job: Job) -> Explanation:
    case, explain = job
    try:
        return Explanation(case=case, **dict(explain()))
    except UnsupportedBuildError as error:
        return Explanation(case=case, status="skipped", message=str(error))
    except BuildError as error:
        return Explanation(case=case, status="build_failed", message=str(error))

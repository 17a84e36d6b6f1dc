"""Explaining each variant's code: for a profile or this machine, or as a run measured it."""

from functools import partial
from pathlib import Path

from orchestrator.explain.code import explain_build
from orchestrator.explain.models import Errand, Explanation, Findings
from orchestrator.explain.stored import split_speedups, stored_jobs
from orchestrator.results.selection import Selection
from orchestrator.results.store.runs import find_run, read_run
from orchestrator.runner.benchmark import case_of
from orchestrator.runner.plan import without_device
from orchestrator.schema.errors import BuildError, UnsupportedBuildError
from orchestrator.schema.events import Listener, Progress
from orchestrator.schema.kernel import DEFAULT_KERNEL
from orchestrator.schema.results import Request
from orchestrator.system.operation import operation, workers
from orchestrator.toolchain.compile.lowering import normaliser
from orchestrator.workspace.inventory.load import load_inventory
from orchestrator.workspace.kernels.load import load_kernels
from orchestrator.workspace.variants import check_variant_names, variants_for


@operation()
def explain(request: Request, profile: str | None, ref: str | None, listen: Listener) -> Findings:
    """With both a run and a profile, the code is the profile's and the speed-ups are the run's."""
    selection = Selection.of(request)
    run = read_run(find_run(request.results, ref), listen) if ref else None
    if run and not profile:
        jobs = stored_jobs(run, selection, request.llvm, listen)
    else:
        jobs = _jobs(request, profile, listen)
    explanations: list[Explanation] = []
    with workers() as pool:
        listen(Progress("explain", "compiling", 0, len(jobs)))
        for done, explanation in enumerate(pool.map(_attempt, jobs), 1):
            explanations.append(explanation)
            listen(Progress("explain", "compiling", done, len(jobs), done == len(jobs)))
    if run is None:
        return Findings(explanations, (), None)
    return Findings(explanations, split_speedups(run, selection), run.info.run_id)


def _jobs(request: Request, profile: str | None, listen: Listener) -> list[Errand]:
    inventory = load_inventory(Path(request.hosts) if request.hosts else None)
    names = request.kernels or inventory.kernels or [DEFAULT_KERNEL]
    kernels = load_kernels(names, request.params, request.dtypes, normaliser(request.llvm, listen))
    check_variant_names(kernels, inventory.variants, request.variants)
    name, target, llvms = without_device(profile, request.llvm, listen)
    return [
        (case_of(name, kernel, v, llvm.info.name), partial(explain_build, llvm, kernel, v, target))
        for kernel in kernels
        for llvm in llvms
        for v in variants_for(kernel, inventory.variants, request.variants)
    ]


def _attempt(job: Errand) -> Explanation:
    """A variant that does not build costs no other."""
    case, explain = job
    try:
        return Explanation(case=case, **dict(explain()))
    except UnsupportedBuildError as error:
        return Explanation(case=case, status="skipped", message=str(error))
    except BuildError as error:
        return Explanation(case=case, status="build_failed", message=str(error))

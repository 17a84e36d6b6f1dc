"""`orch bisect`: the first slow commit of a kernel, or the first slow LLVM."""

from typing import Annotated

import typer

from orchestrator.cli import options
from orchestrator.cli.console import watching
from orchestrator.cli.options import Format
from orchestrator.cli.track.compare import DEFAULT_THRESHOLD, RerunBudget, Threshold, rules_of
from orchestrator.schema.errors import InputError


def bisect(
    kernels: options.Kernels = None,
    good: Annotated[
        str | None, typer.Option(metavar="COMMIT", help="A commit at which the kernel was fast.")
    ] = None,
    bad: Annotated[
        str | None, typer.Option(metavar="COMMIT", help="A later, slow one. Default: HEAD.")
    ] = None,
    llvms: options.Llvms = None,
    variant: Annotated[str, typer.Option(metavar="NAME", help="The one to follow.")] = "opt3_llc3",
    params: options.ParamSweeps = None,
    dtypes: options.DTypes = None,
    hosts: options.Hosts = None,
    devices: options.Devices = None,
    threshold: Threshold = DEFAULT_THRESHOLD,
    rerun_budget: RerunBudget = None,
    timeout: options.Timeout = None,
    format: options.FormatOption = Format.table,
) -> None:
    """Find the first slow commit after --good, or the first slow of several --llvm, good first."""
    from orchestrator.tracking.bisect.search import bisect_commits, bisect_llvms
    from orchestrator.tracking.bisect.table import render_bisection

    rules = rules_of(threshold, rerun_budget, timeout)
    request = options.request_of(hosts, devices, kernels, [variant], params, dtypes, llvms)
    if good is None and (bad or len(request.llvm) < 2):
        raise InputError(
            "Say what to search: commits with --good COMMIT [--bad COMMIT], or toolchains with "
            "two or more --llvm, the good one first."
        )
    if any(len(values) > 1 for values in (request.dtypes, *request.params.values())):
        raise InputError("Bisect follows one case. Give each --param and --dtype one value.")
    with watching() as listen:
        if good is None:
            found = bisect_llvms(request, rules, listen)
        else:
            found = bisect_commits(request, good, bad or "HEAD", rules, listen)
    print(render_bisection(found, format))
    raise typer.Exit(0 if found.outcome == "found" else 1)

"""`orch run`: build, measure on every device, and print the comparison."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from orchestrator.cli import options
from orchestrator.cli.console import say, watching
from orchestrator.cli.options import DEFAULT_RESULTS, Format
from orchestrator.schema.errors import InputError
from orchestrator.schema.events import Notice


def run(
    hosts: options.Hosts = None,
    devices: options.Devices = None,
    kernels: options.Kernels = None,
    variants: options.Variants = None,
    params: options.ParamSweeps = None,
    dtypes: options.DTypes = None,
    llvms: options.Llvms = None,
    baseline: options.Baseline = None,
    budget: options.Budget = None,
    timeout: options.Timeout = None,
    resume: Annotated[
        str | None,
        typer.Option(metavar="RUN", help="Measure only what this run has no good result for."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check the files and list the cases; run nothing.")
    ] = False,
    results: options.Results = DEFAULT_RESULTS,
    format: options.FormatOption = Format.table,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Also draw the rooflines, as .svg or .png."),
    ] = None,
) -> None:
    """Build kernels in every variant, measure them on every device, and compare them."""
    from orchestrator.devices.jobs import Limits
    from orchestrator.results.tables.cases import render_plan
    from orchestrator.results.tables.comparison import render_runs
    from orchestrator.runner.plan import make_plan
    from orchestrator.runner.run import resume_run, run_plan

    request = options.request_of(
        hosts, devices, kernels, variants, params, dtypes, llvms, baseline, budget
    )
    if plot:
        from orchestrator.display.plots.files import check_plot_path

        check_plot_path(plot)
    if dry_run and resume:
        raise InputError(f"To see what a run lacks, use: orch report {shlex.quote(resume)}")
    limits = Limits.from_timeout(timeout)
    with watching() as listen:
        if dry_run:
            plan = make_plan(request)
            for name, reason in plan.inventory.skipped.items():
                listen(Notice(f"{name}: skipped: {reason}"))
            print(render_plan(plan.preview(), format))
            return
        if resume:
            finished = resume_run(resume, request, results, limits, listen)
        else:
            finished = run_plan(make_plan(request), results, limits, listen)
    try:
        print(render_runs([finished.run], format), flush=True)
    finally:
        say(f"Saved in {finished.path}")
    if finished.exit_status:
        say(f"To try the rest again: orch run --resume {shlex.quote(str(finished.path))}")
    if plot and not finished.interrupted:
        from orchestrator.results.plots.runs import plot_runs

        plot_runs([finished.run], plot)
        say(f"Drew {plot}.")
    raise typer.Exit(finished.exit_status)

"""`orch accept`: make a known change the baseline, so that it stops raising alarms."""

from pathlib import Path
from typing import Annotated

import typer

from orchestrator.cli import options
from orchestrator.cli.console import say, show, watching
from orchestrator.cli.options import Texts, option


def accept(
    run: Annotated[
        str | None, typer.Argument(metavar="RUN", help="An id or folder. Default: the last night.")
    ] = None,
    devices: options.Devices = None,
    kernels: Annotated[Texts, option("--kernel -k KERNEL", "Only this kernel. Repeatable.")] = None,
    variants: options.Variants = None,
    everything: Annotated[bool, option("--all", "Also the cases that raised no alarm.")] = False,
    note: Annotated[str | None, option("TEXT", "Why; kept with the new baseline.")] = None,
    results: options.Results = options.DEFAULT_RESULTS,
    format: options.FormatOption = "table",
) -> None:
    """Accept a night's alarms: move those baselines, and drop those of cases that are gone."""
    from orchestrator.display.tables import printable, render_json
    from orchestrator.display.units import counted
    from orchestrator.results.tables.cases import render_cases
    from orchestrator.tracking.nightly.accept import accept_run
    from orchestrator.workspace.kernels.lookup import name_of

    names = [
        name_of(Path(name).absolute()) if Path(name).exists() else name for name in kernels or ()
    ]
    only = {"device": devices or (), "kernel": names, "variant": variants or ()}
    with watching() as listen:
        accepted = accept_run(run, results, only, everything, note and printable(note), listen)
    name, cases = accepted.path.name, [*accepted.moved, *accepted.dropped]
    if format == "json":
        show(render_json(run_id=name, rows=cases, dropped=accepted.dropped))
    elif cases or format == "csv":
        show(render_cases(cases, format))
    if accepted.moved:
        say(f"Run {name} is now the baseline of {counted(len(accepted.moved), 'case', '')}.")
    if accepted.dropped:
        dropped = counted(len(accepted.dropped), "case", "")
        say(f"Dropped the baselines of {dropped} that run {name} did not measure.")
    if accepted.failing:
        failing = counted(accepted.failing, "case", "")
        say(f"A failure cannot be accepted, so an alarm stays for {failing}.")
    elif not cases:
        say(f"None of these cases raised an alarm in {name}. To accept them anyway, add --all.")

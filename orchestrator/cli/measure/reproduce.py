"""`orch reproduce`: published figures beside our own, and a verdict on each claim."""

from typing import Annotated

import typer

from orchestrator.cli import options
from orchestrator.cli.console import say, show, watching
from orchestrator.cli.options import Texts, option


def _percent(text: str) -> float:
    try:
        if 0 < (value := float(text.removesuffix("%"))) <= 1000:
            return value
    except ValueError:
        pass
    raise typer.BadParameter("give a percentage above 0 and up to 1000, such as 10.")


def reproduce(
    tables: Annotated[
        Texts,
        typer.Argument(
            metavar="TABLE",
            help="opt-llc, mobilenet-traffic, one in RESULTS/published, or a file. Default: all.",
        ),
    ] = None,
    hosts: options.Hosts = None,
    devices: options.Devices = None,
    llvms: Annotated[
        Texts, option("--llvm VERSION|DIR", "Another LLVM than the table's own.")
    ] = None,
    tolerance: Annotated[
        float | None,
        option(
            "PERCENT",
            "How far a time or speed-up may be off and agree. Default: the table's, or 15.",
            parser=_percent,
        ),
    ] = None,
    budget: options.Budget = None,
    timeout: options.Timeout = None,
    results: options.Results = options.DEFAULT_RESULTS,
    format: options.FormatOption = "table",
) -> None:
    """Check published tables and their claims, by their method and by ours.

    Exit status: 0 whatever the verdicts, 1 if a case or device failed, 2 for bad input.
    """
    from orchestrator.reproduce.check import reproduce_tables
    from orchestrator.reproduce.models import Timed
    from orchestrator.reproduce.tables.times import render_reproduced

    request = options.request_of(
        hosts=hosts,
        devices=devices,
        llvms=llvms,
        budget_s=budget,
        timeout_s=timeout,
        results=results,
    )
    with watching() as listen:
        found = reproduce_tables(tables or (), request, tolerance, listen)
    timed = [each for each in found if isinstance(each, Timed)]
    if not timed:
        for_times = {
            "--hosts": hosts,
            "--device": devices,
            "--llvm": llvms,
            "--tolerance": tolerance,
            "--budget": budget,
            "--timeout": timeout,
        }
        options.refuse_given(for_times, "is for a table of times, not of counts. Leave it out.")
    show(render_reproduced(found, format))
    for each in timed:
        for method, path in each.runs.items():
            say(f"Saved in {path} ({method.replace('_', ' ')})")
    raise typer.Exit(1 if any(each.has_failures for each in timed) else 0)

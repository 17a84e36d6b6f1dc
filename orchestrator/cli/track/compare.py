"""`orch compare`: each case's change between two runs, with a verdict."""

from typing import Annotated

import typer

from orchestrator.cli import options
from orchestrator.cli.console import say, show, watching
from orchestrator.cli.options import option

DEFAULT_THRESHOLD = "3%"

Threshold = Annotated[str, option("--threshold PERCENT", "The least change that counts.")]
RerunBudget = Annotated[
    float | None,
    option(
        "--rerun-budget SECONDS",
        "The most sampling time for each side of a rerun; clear cases take less. Default: 8.",
    ),
]
_RUN = "A run's id or folder, latest or previous."


def compare(
    old: Annotated[str, typer.Argument(metavar="OLD", help=_RUN)],
    new: Annotated[str, typer.Argument(metavar="NEW", help=_RUN)],
    hosts: options.Hosts = None,
    threshold: Threshold = DEFAULT_THRESHOLD,
    rerun: Annotated[
        bool, option("", "Run changed kernels again, where their device is at hand.")
    ] = True,
    rerun_budget: RerunBudget = None,
    timeout: options.Timeout = None,
    results: options.Results = options.DEFAULT_RESULTS,
    format: options.FormatOption = "table",
) -> None:
    """Judge each case's change between two runs. Exits 3 on a regression."""
    from orchestrator.tracking.compare.rerun import rules_of
    from orchestrator.tracking.compare.runs import compare_runs
    from orchestrator.tracking.compare.table import render_changes

    rules = rules_of(threshold, rerun_budget, timeout)
    for flag, value in {"--hosts": hosts, "--timeout": timeout}.items():
        if value and not rerun:
            say(f"{flag} does not apply: with --no-rerun, no device is visited.")
    with watching() as listen:
        comparison = compare_runs(old, new, results, hosts, rules, listen, rerun)
    show(render_changes(comparison.changes, format, threshold=rules.threshold))
    raise typer.Exit(comparison.exit_status)

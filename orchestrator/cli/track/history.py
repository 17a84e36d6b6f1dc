"""`orch history`: each case over time, with the steps in it."""

from typing import Annotated

from orchestrator.cli import options
from orchestrator.cli.console import show, watching
from orchestrator.cli.options import option


def history(
    devices: options.Devices = None,
    kernels: Annotated[
        options.Texts, option("--kernel -k KERNEL", "Only this kernel. Repeatable.")
    ] = None,
    variants: options.Variants = None,
    results: options.Results = options.DEFAULT_RESULTS,
    format: options.FormatOption = "table",
) -> None:
    """Show each case over the stored runs, where its time changed, and whether its code did."""
    from orchestrator.results.selection import Selection
    from orchestrator.tracking.history.histories import read_histories
    from orchestrator.tracking.history.table import render_histories

    selection = Selection(devices or (), kernels or (), variants or ())
    with watching() as listen:
        histories = read_histories(results, selection, listen)
    show(render_histories(histories, format))

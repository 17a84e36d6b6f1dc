"""`orch explain`."""

from pathlib import Path
from typing import Annotated

import typer

from orchestrator.cli import options
from orchestrator.cli.console import watching
from orchestrator.schema.errors import InputError

_RUN_HELP = "Explain the code that this run measured, and split its speed-up. An id, or 'latest'."


def explain(
    run: Annotated[str | None, typer.Argument(metavar="RUN", help=_RUN_HELP)] = None,
    kernel: options.Kernels = None,
    profile: options.ProfileName = None,
    variant: options.Variants = None,
    param: options.ParamSweeps = None,
    dtype: options.DTypes = None,
    llvm: options.Llvms = None,
    hosts: Annotated[
        Path | None,
        typer.Option("--hosts", metavar="FILE", help="An inventory, for the variants it names."),
    ] = None,
    run_option: Annotated[
        str | None, typer.Option("--run", metavar="RUN", help="The same as the argument.")
    ] = None,
    device: options.Devices = None,
    results: options.Results = options.DEFAULT_RESULTS,
    format: options.FormatOption = options.Format.table,
) -> None:
    """Show what each variant's code is, and why."""
    from orchestrator.explain.kernels import explain_kernels
    from orchestrator.explain.stored import explain_run, split_speedups
    from orchestrator.explain.table import render_explanations
    from orchestrator.results.selection import Selection
    from orchestrator.results.store.runs import find_run, read_run
    from orchestrator.workspace.inventory.load import load_inventory
    from orchestrator.workspace.kernels.load import load_kernels

    if run and run_option and run != run_option:
        raise InputError(f"Two runs were named, '{run}' and '{run_option}'. Explain one at a time.")
    reference = run or run_option
    if device and not reference:
        raise InputError("--device chooses among a run's devices. Name a run, or use --profile.")
    sweeps, dtypes = options.parse_params(param), options.parse_dtypes(dtype)
    selection = Selection(device or (), kernel or (), variant or (), sweeps, dtypes)
    with watching(only_if_slow=True) as listen:
        folder = find_run(results, reference) if reference else None
        stored = read_run(folder, listen) if folder else None
        if folder and stored and not profile:
            explanations = explain_run(
                stored, folder.resolve().parent, selection, llvm or (), listen
            )
        else:
            inventory = load_inventory(hosts)
            explanations = explain_kernels(
                load_kernels(kernel or inventory.kernels or ["vec_add"], sweeps, dtypes),
                profile,
                variants=variant or (),
                inventory_variants=inventory.variants,
                llvm=llvm or (),
                listen=listen,
            )
    splits = split_speedups(stored, selection) if stored else ()
    print(render_explanations(explanations, splits, format, stored.info.run_id if stored else None))
    if any(explanation.status == "build_failed" for explanation in explanations):
        raise typer.Exit(1)

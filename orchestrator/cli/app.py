"""The subcommands of `orch`."""

import importlib
from typing import Annotated

import typer

from orchestrator import __version__
from orchestrator.cli.command import Command, Group
from orchestrator.cli.console import show

# By folder: a panel of `orch --help`, and its commands. Each is a module with a function of the
# same name. They import the rest of the package only when called, which keeps the help quick.
COMMANDS = {
    "setup": ("Set up", "init doctor"),
    "measure": ("Measure", "run tune report calibrate reproduce model"),
    "understand": ("Understand, with no device", "build explain roofline"),
    "track": ("Track over time", "compare nightly accept history bisect schedule prune"),
}


app = typer.Typer(
    cls=Group, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)

for folder, (panel, names) in COMMANDS.items():
    for name in names.split():
        command = getattr(importlib.import_module(f"orchestrator.cli.{folder}.{name}"), name)
        app.command(cls=Command, rich_help_panel=panel)(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        show(f"orch {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Print it."),
    ] = False,
) -> None:
    """Benchmark kernels on a lab of ARM devices, beside what the hardware can do."""

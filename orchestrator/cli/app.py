"""The subcommands of `orch`."""

import importlib
from typing import Annotated, Any

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup, TyperOption

from orchestrator import __version__
from orchestrator.cli.console import show

# By folder: a panel of `orch --help`, and its commands. Each is a module with a function of the
# same name. They import the rest of the package only when called, which keeps the help quick.
COMMANDS = {
    "setup": ("Set up", "init doctor"),
    "measure": ("Measure", "run tune report calibrate reproduce model"),
    "understand": ("Understand, with no device", "build explain roofline"),
    "track": ("Track over time", "compare nightly accept history bisect schedule prune"),
}


def _without_types(params: list[Any]) -> list[Any]:
    """typer would show Python's types: `<bool>` on a flag, `<list[str]>` beside a name."""
    for param in params:
        if isinstance(param, TyperOption) and param.is_flag:
            param.metavar = ""
        elif isinstance(param, TyperArgument) and param.metavar:
            param.display_type_rich = lambda ctx: None  # type: ignore[method-assign]
    return params


class _Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _without_types(super().get_params(ctx))


class _Group(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _without_types(super().get_params(ctx))


app = typer.Typer(
    cls=_Group, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)

for folder, (panel, names) in COMMANDS.items():
    for name in names.split():
        command = getattr(importlib.import_module(f"orchestrator.cli.{folder}.{name}"), name)
        app.command(cls=_Command, rich_help_panel=panel)(command)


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

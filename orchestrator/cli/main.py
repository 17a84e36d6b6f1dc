"""The `orch` command: its subcommands, and the way errors become exit statuses."""

import importlib
import importlib.util
import io
import signal
import sys
from typing import Annotated

import typer

from orchestrator import __version__
from orchestrator.cli.console import say
from orchestrator.errors import OrchError

# Each is a module beside this one with a function of the same name. They import the rest of
# the package only when called, which keeps `orch --help` quick.
COMMANDS = {
    "Measure": ("run", "report", "calibrate", "reproduce", "model"),
    "Understand, with no device": ("build", "explain", "roofline"),
    "Track over time": ("compare", "nightly", "accept", "history", "bisect", "schedule", "prune"),
    "Set up": ("init", "doctor"),
}

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for panel, names in COMMANDS.items():
    for name in names:
        if importlib.util.find_spec(f"orchestrator.cli.{name}"):
            command = getattr(importlib.import_module(f"orchestrator.cli.{name}"), name)
            app.command(rich_help_panel=panel)(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"orch {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Print it."),
    ] = False,
) -> None:
    """Benchmark kernels on a lab of ARM devices, beside what the hardware can do."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A cron job's locale may have no µ.
    for stop in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(stop) is signal.SIG_DFL:
            signal.signal(stop, signal.default_int_handler)
    try:
        app(prog_name="orch")
    except OrchError as error:
        say(f"error: {error}")
        sys.exit(error.exit_status)
    except OSError as error:
        subject = f"{error.filename}: " if error.filename else ""
        say(f"error: {subject}{error.strerror or error}. Check the path, its rights and the disk.")
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)

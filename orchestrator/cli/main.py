"""The `orch` command: its subcommands, and the way errors become exit statuses."""

import atexit
import errno
import gc
import importlib
import io
import signal
import sys
import time
from typing import Annotated

import typer

from orchestrator import __version__
from orchestrator.cli.console import abandon, say
from orchestrator.schema.errors import OrchError

# By folder: a panel of `orch --help`, and its commands. Each is a module with a function of the
# same name. They import the rest of the package only when called, which keeps the help quick.
COMMANDS = {
    "measure": ("Measure", "run report calibrate reproduce model"),
    "understand": ("Understand, with no device", "build explain roofline"),
    "track": ("Track over time", "compare nightly accept history bisect schedule prune"),
    "setup": ("Set up", "init doctor"),
}

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

for folder, (panel, names) in COMMANDS.items():
    for name in names.split():
        command = getattr(importlib.import_module(f"orchestrator.cli.{folder}.{name}"), name)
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
    # Python's last collections would walk all that the imports made, only to exit.
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A cron job's locale may have no µ.
    # Imports and models make many objects and little garbage; each collection stalls every device.
    gc.set_threshold(50_000)
    interrupts = _Interrupts()
    try:
        app(prog_name="orch")
    except OrchError as error:
        say(f"error: {error}")
        sys.exit(error.exit_status)
    except OSError as error:
        say(f"error: {_explain(error)}")
        _flush_or_abandon_stdout()
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        if interrupts.cause:
            say(f"Interrupted by {interrupts.cause}.")


class _Interrupts:
    """Makes SIGTERM and SIGHUP act as Ctrl-C does."""

    def __init__(self) -> None:
        self.cause: str | None = None
        self._deaf_until = 0.0
        for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(stop) is not signal.SIG_IGN:
                signal.signal(stop, self._receive)

    def _receive(self, number: int, frame: object) -> None:
        # `timeout` and systemd send two signals at once; the second would cut the tidying short.
        if time.monotonic() >= self._deaf_until:
            self._deaf_until = time.monotonic() + 1
            self.cause = "Ctrl-C" if number == signal.SIGINT else signal.Signals(number).name
            raise KeyboardInterrupt


def _explain(error: OSError) -> str:
    subject = f"{error.filename}: " if error.filename else ""
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        from orchestrator.system.files import cache_dir

        places = "there" if subject else f"where the output goes, or in the cache ({cache_dir()})"
        return f"{subject}the disk is full. Free some space {places}."
    return f"{subject}{error.strerror or error}. Check the path, its rights and the disk."


def _flush_or_abandon_stdout() -> None:
    try:
        sys.stdout.flush()
    except OSError:
        abandon(sys.stdout)

"""`orch init`: an inventory and an example kernel to start from."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from orchestrator.cli.console import say, show


def init(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="Where to write them.", show_default="here")
    ] = Path(),
) -> None:
    """Write an inventory and an example kernel. Files that exist are kept."""
    from orchestrator.workspace.starter import INVENTORY, write_starter_files

    for path, written in write_starter_files(folder).items():
        say(f"wrote {path}" if written else f"kept  {path}, which exists")
    run = f"orch run --hosts {INVENTORY}"
    target = shlex.quote(f"./{folder}" if str(folder).startswith("-") else str(folder))
    say("Next:")
    show(run if folder.resolve() == Path.cwd() else f"cd {target} && {run}")

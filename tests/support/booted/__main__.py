"""`make board`: boots the board, writes its inventory, and keeps it up until Ctrl-C."""

import fcntl
import shlex
import sys
from pathlib import Path

import yaml

from orchestrator.cli.console import say, watching
from orchestrator.schema.errors import OrchError
from tests.support.booted.image import image
from tests.support.booted.machine import Machine, require_programs


def main(folder):
    require_programs()
    with watching() as listen:
        image(listen)
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise OrchError(f"{folder}: its board is up already. Use that, or stop it.") from None
        say("Booting an arm64 Linux ...")
        with Machine(folder) as board:
            serve(board, folder / "lab.yaml")


def serve(board, inventory):
    lab = {"kernels": ["vec_add"], "devices": {"board": board.device()}}
    inventory.write_text(yaml.safe_dump(lab, sort_keys=False))
    say(
        f"The board is up until Ctrl-C. In another terminal:\n\n"
        f"    .venv/bin/orch run --hosts {shlex.quote(str(inventory))}\n"
        f"    {shlex.join(board.ssh('bench'))}    # or guest@board, or root@board\n"
    )
    while board.wait():
        board.boot()
        say("The board has rebooted.")
    say(f"The board is down. Its console is in {board.console}.")


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]))
    except OrchError as error:
        say(f"error: {error}")
        sys.exit(1)
    except KeyboardInterrupt:
        pass

"""`make demo`: the whole job over real SSH, for someone with no boards."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from orchestrator.cli.console import say, watching
from orchestrator.schema.errors import OrchError
from orchestrator.schema.events import Notice, ignore
from orchestrator.toolchain.emulator import qemu_launcher
from tests.support.emulator import why_no_qemu
from tests.support.ssh.sshd import Sshd, openssh


def loopback_lab(server, listen=ignore):
    """This machine as it is and, where there is a qemu, standing in for a Pi."""
    devices = {"ssh-native": server.device("native")}
    if cause := why_no_qemu(listen):
        listen(Notice(f"ssh-a76: skipped: {cause}"))
    else:
        devices["ssh-a76"] = server.device(
            "a76",
            profile="raspberry-pi-5",
            launcher=list(qemu_launcher("cortex-a76", listen)),
            # One machine has one lock, so that the two never measure at the same time.
            lock=devices["ssh-native"]["lock"],
        )
    return {"devices": devices}


def main():
    with watching() as listen:
        openssh(listen)
    with TemporaryDirectory(prefix="orch-demo-") as folder, Sshd(folder) as server:
        with watching() as listen:
            text = yaml.safe_dump(loopback_lab(server, listen), sort_keys=False)
        inventory = Path(folder) / "lab.yaml"
        inventory.write_text(text)
        say(f"A private sshd, with keys of its own, listens on 127.0.0.1:{server.port}.\n")
        say(f"$ cat {inventory}\n{text}\n$ orch run --hosts {inventory}")
        command = [sys.executable, "-m", "orchestrator", "run", "--hosts", inventory]
        return subprocess.run([*command, *sys.argv[1:]]).returncode


if __name__ == "__main__":
    try:
        sys.exit(main())
    except OrchError as error:
        say(f"error: {error}")
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)

"""The commands in the race. The peers read the FLEET_ variables that `Lab.race` sets."""

import subprocess
import sys
from pathlib import Path

from benchmarks.scale.fleet.lab import Contender, Lab
from orchestrator.system.files import sha256_of, tools_dir

_PEERS = Path(__file__).with_name("peers")


def contenders(lab: Lab, devices: int) -> dict[str, Contender]:
    tools = _installed_peers()
    reframe = ["-C", _PEERS / "reframe_settings.py", "-c", _PEERS / "reframe_visit.py", "--run"]
    pyinfra = [
        "-y",
        f"--parallel={devices}",
        _PEERS / "pyinfra_hosts.py",
        _PEERS / "pyinfra_visit.py",
    ]
    peers: dict[str, list[str | Path]] = {
        "Fabric": [sys.executable, _PEERS / "fabric_visit.py"],
        "ssh and scp": ["sh", _PEERS / "openssh_visit.sh"],
        "pyinfra": [tools / "pyinfra", *pyinfra],
        "ReFrame": [tools / "reframe", *reframe],
    }
    return {"orch": lab.orch, **{name: [*map(str, words)].copy for name, words in peers.items()}}


def _installed_peers() -> Path:
    """In an environment of their own: pyinfra needs an older paramiko than orch does."""
    requirements = _PEERS / "requirements.txt"
    venv = tools_dir() / f"fleet-peers-{sha256_of(requirements)[:8]}"
    if not (venv / "complete").exists():
        print("Installing ReFrame and pyinfra, once.", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--clear", venv], check=True)
        subprocess.run([venv / "bin/pip", "install", "-qq", "-r", requirements], check=True)
        (venv / "complete").touch()
    return venv / "bin"

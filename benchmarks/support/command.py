"""Runs the `orch` command, as a user does."""

import json
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

ORCH = (sys.executable, "-m", "orchestrator")


class Usage(NamedTuple):
    cpu_s: float
    megabytes: float


def output_of(command: Sequence[str | Path], **options: Any) -> str:
    """Returns what a command printed. If it fails, the error has its own account of why."""
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, **options
    )
    if done.returncode:
        words = " ".join(map(str, command))
        raise RuntimeError(f"{words}\nended with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout


def usage_of(command: Sequence[str | Path], **options: Any) -> Usage:
    """Runs a command, and returns its CPU time and peak memory, with its children's."""
    meter = [sys.executable, "-S", "-P", Path(__file__).with_name("usage.py")]
    return Usage(*map(float, output_of([*meter, *command], **options).split()))


def param_options(params: Mapping[str, Sequence[object]]) -> list[str]:
    return [f"--param={name}={','.join(map(str, values))}" for name, values in params.items()]


def tune(folder: Path, *options: str) -> dict[str, Any]:
    """Runs one search in `folder`, where it leaves `tuned.yaml`, and returns its row."""
    printed = output_of([*ORCH, "tune", "--format=json", *options], cwd=folder)
    (row,) = json.loads(printed)["rows"]
    return row

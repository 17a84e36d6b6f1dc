"""`tuned.yaml`: the best values that `orch tune` found, for users to read and commit."""

import fcntl
import os
from pathlib import Path

from pydantic import PositiveInt

from orchestrator.schema.base import DType, Model, Params
from orchestrator.system.files import write_output
from orchestrator.workspace.params.values import read_params
from orchestrator.workspace.yaml.document import read_document
from orchestrator.workspace.yaml.node import Node
from orchestrator.workspace.yaml.validation import validated
from orchestrator.workspace.yaml.writing import yaml_text

_HEADING = """\
# The winners of `orch tune`, which `--tuned` builds with. You may edit or delete entries.
# orch writes the file anew after each search, and keeps no comments.
"""


class _Facts(Model):
    device: str
    kernel: str
    dtype: DType | None = None
    threads: PositiveInt = 1
    variant: str = "opt3_llc3"
    speedup: float | None = None
    profile: str | None = None
    """What `orch build` calls such a device."""
    llvm: str | None = None
    source: str | None = None
    """A digest of what was compiled, and with which flags."""


class Winner(_Facts):
    params: Params
    """Those that were not searched, which give the shape."""
    best: Params

    @property
    def key(self) -> tuple[str, str, str, int, str, str]:
        shape = repr(sorted(self.params.items()))
        return self.device, self.kernel, self.dtype or "", self.threads, shape, self.variant


class _Entry(_Facts):
    params: dict[str, Node] = {}
    best: dict[str, Node]


class _File(Model):
    winners: tuple[Node, ...] = ()


def read_winners(path: Path) -> list[Winner]:
    winners: dict[object, Winner] = {}
    for node in validated(read_document(path), _File).winners:
        entry = validated(node, _Entry)
        values = {"params": read_params(entry.params), "best": read_params(entry.best)}
        winner = Winner.model_validate(dict(entry) | values)
        if winners.setdefault(winner.key, winner) is not winner:
            raise node.error("an earlier entry is for the same device and case. Delete one.")
    return list(winners.values())


def save_winner(path: Path, winner: Winner) -> None:
    """In place of any for the same case. Other searches may be saving theirs."""
    path.parent.mkdir(parents=True, exist_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        winners = {each.key: each for each in (*known_winners(path), winner)}
        text = yaml_text({"winners": [_written(winners[key]) for key in sorted(winners)]})
        write_output(path.resolve(), "the winners", (_HEADING + text).encode())
    finally:
        os.close(folder)


def known_winners(path: Path) -> list[Winner]:
    return read_winners(path) if os.path.lexists(path) else []


def _written(winner: Winner) -> dict[str, object]:
    keys = winner.model_dump(
        exclude_none=True, exclude={"threads"} if winner.threads == 1 else None
    )
    first = ("device", "kernel", "dtype", "threads", "params", "best")
    return {key: keys[key] for key in first if key in keys} | keys

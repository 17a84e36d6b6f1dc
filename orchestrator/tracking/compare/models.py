"""One case of an old run set against the same case of a new one."""

from typing import Literal

from orchestrator.devices.hardware import Difference
from orchestrator.schema.results import Case, Status

Verdict = Literal["regression", "improvement", "unchanged", "drift", "undecided"]
Basis = Literal["rerun", "stored", "identical", "instructions"]
"""Paired rounds run just now, the two runs' own samples, equal kernel objects, or exact counts."""
Presence = Literal["both", "new", "gone", "newly_failing", "failing", "fixed", "unknown"]
"""Only `both` has a time on either side. `unknown`: a side's files are missing or damaged."""


class Change(Case):
    """The case's fields are the new side's. Every number that does not apply is None."""

    verdict: Verdict | None = None
    """None unless both sides have times from real hardware, or the old one an exact count."""
    basis: Basis | None = None
    ratio: float | None = None
    """New over old: of the counts or the rerun's times by the basis, else of the stored times."""
    ratio_low: float | None = None
    ratio_high: float | None = None
    rounds: int | None = None
    """Of the rerun."""
    member: str | None = None
    """The pool's board, Slurm's node or labgrid's place on which both sides were rerun."""
    reason: str | None = None
    """A sentence on why it is undecided, failing or without a verdict."""
    presence: Presence = "both"
    status: Status | None = None
    """Of the new side."""
    emulated: bool = False
    old_run_id: str | None = None
    new_run_id: str | None = None
    old_ns: float | None = None
    """As stored, as is `new_ns`."""
    new_ns: float | None = None
    old_instructions: int | None = None
    """An emulator's exact count for one call, as is `new_instructions`."""
    new_instructions: int | None = None
    old_built_for: str | None = None
    """The CPU, as is `new_built_for`."""
    new_built_for: str | None = None
    build_changes: tuple[Difference, ...] = ()
    device_changes: tuple[Difference, ...] = ()
    loop_diff: tuple[str, ...] = ()
    """The hot loop as a unified diff's lines, with no file header. Empty if it is the same."""

    @property
    def quantity(self) -> str:
        return "instructions" if self.emulated else "time"

    @property
    def needs_attention(self) -> bool:
        return self.verdict in ("regression", "undecided") or self.presence in (
            "newly_failing",
            "unknown",
        )

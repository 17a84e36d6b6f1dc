"""What `orch doctor` finds, and its table: a block for the controller and for each device."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, Self

from orchestrator.display import tables
from orchestrator.schema.errors import OrchError

State = Literal["ok", "skipped", "unknown", "warning", "problem"]
"""A problem would make a run fail. A warning would delay it or put its numbers in doubt."""


@dataclass(frozen=True)
class Finding:
    check: str
    state: State
    fact: str
    fix: str | None = None

    @classmethod
    def from_message(cls, check: str, state: State, message: str | OrchError) -> Self:
        """orch's messages give the fact in their first sentence, and the next step after it."""
        fact, *fix = re.split(r"(?<=\.)\s+", str(message), maxsplit=1)
        return cls(check, state, fact, fix[0] if fix else None)


@dataclass(frozen=True)
class Checkup:
    device: str | None
    """None is the controller."""
    findings: tuple[Finding, ...]


_COLUMNS = ("device", "check", "state", "fact", "fix")


def render_checkups(checkups: Sequence[Checkup], format: str) -> str:
    rows = [(c.device, f.check, f.state, f.fact, f.fix) for c in checkups for f in c.findings]
    if format == "json":
        return tables.render_json(rows=[dict(zip(_COLUMNS, row, strict=True)) for row in rows])
    if format == "csv":
        return tables.render_table(_COLUMNS, rows, format)
    return "\n\n".join([*(_block(each, format) for each in checkups), _summary(checkups)])


def _block(checkup: Checkup, format: str) -> str:
    heading = tables.render_heading(checkup.device or "The controller", format)
    if format == "markdown":
        rows = [(f.check, f.state, f.fact, f.fix) for f in checkup.findings]
        return f"{heading}\n\n{tables.render_table(_COLUMNS[1:], rows, format)}"
    return "\n".join([heading, *(line for each in checkup.findings for line in _lines(each))])


def _lines(finding: Finding) -> Iterator[str]:
    state = finding.state.upper() if finding.state == "problem" else finding.state
    label = f"  {state:<9}{finding.check:<13}"
    text = f"{finding.fact}\nFix: {finding.fix}" if finding.fix else finding.fact
    # A command gets a line of its own and stays whole, so that it can be copied.
    for paragraph in re.sub(r"(?<=:) (?=ssh[ -])", "\n  ", text, count=1).splitlines():
        is_command = paragraph.startswith(" ")
        room = len(paragraph) if is_command else tables.WIDTH - len(label)
        for line in tables.wrapped(paragraph, room).splitlines():
            yield label + line
            label = " " * len(label)


def _summary(checkups: Sequence[Checkup]) -> str:
    counts = Counter(finding.state for each in checkups for finding in each.findings)
    return (
        f"Problems that would make a run fail: {counts['problem']}. "
        f"Warnings: {counts['warning']}. Unknown: {counts['unknown']}."
    )

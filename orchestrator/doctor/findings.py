"""What `orch doctor` finds."""

import re
from dataclasses import dataclass
from typing import Literal, Self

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

"""What `orch nightly` remembers: each case's baseline, and each night's verdicts."""

from typing import Annotated, Literal

from pydantic import AwareDatetime, StringConstraints

from orchestrator.schema.base import Model
from orchestrator.schema.results import Case
from orchestrator.tracking.compare.models import Change

Cause = Literal["first", "improved", "accepted"]


class Pin(Model):
    case: Case
    hardware: dict[str, str]
    """Two controllers may give one name to unlike devices, and each keeps its own baseline."""


class Mark(Model):
    """Makes one run the baseline of some cases. Marks are only ever added, so copies merge."""

    format_version: Literal[1] = 1
    made_at: AwareDatetime
    cause: Cause
    note: str | None = None
    run: Annotated[str, StringConstraints(pattern=r"^[^/.][^/]*$")]
    """The name of its folder."""
    pins: tuple[Pin, ...]


class Night(Model):
    """Kept in the folder of the run that it judges."""

    format_version: Literal[1] = 1
    threshold: float
    changes: tuple[Change, ...]

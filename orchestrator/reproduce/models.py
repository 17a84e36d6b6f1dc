"""What `orch reproduce` found. Every number that does not apply is None."""

from typing import Literal

from orchestrator.reproduce.published import (
    Bound,
    Check,
    CountTable,
    PublishedCount,
    PublishedFigure,
    TimeTable,
)
from orchestrator.results.models import Row
from orchestrator.schema.base import Model
from orchestrator.schema.results import exit_status_of
from orchestrator.schema.roofline import Prediction

Standing = Literal["matching", "other hardware", "emulated", "not measured"]
Verdict = Literal[
    "agrees", "differs", "undecided", "no figure", "failed", "other hardware", "emulated",
    "not measured",
]  # fmt: skip
Holding = Literal["holds", "fails", "not testable here"]


class Line(Model):
    """One variant on one device."""

    variant: str
    published: PublishedFigure = PublishedFigure()
    published_method: Row | None = None
    own_method: Row | None = None
    deviation: float | None = None
    """Measured by the published method over published, less 1."""
    own_deviation: float | None = None
    floor: Prediction | None = None
    verdict: Verdict


class Sheet(Model):
    """A device that was visited, or a published one that nothing in the lab matched."""

    device: str | None
    hardware: str | None
    """As probed; for an emulated device, its profile."""
    published_device: str | None
    standing: Standing
    lines: tuple[Line, ...]


class Evidence(Model):
    where: str
    verdict: Holding
    text: str
    other_hardware: bool = False


class Claim(Model):
    check: Check
    text: str
    verdict: Holding
    other_hardware: bool
    """Whether the verdict rests on hardware that the publication did not use."""
    evidence: tuple[Evidence, ...]


class Timed(Model):
    table: TimeTable
    llvm_version: str
    sheets: tuple[Sheet, ...]
    claims: tuple[Claim, ...]
    runs: dict[str, str]
    """The folder of raw samples of each method."""

    @property
    def has_failures(self) -> bool:
        lines = [line for sheet in self.sheets for line in sheet.lines]
        rows = [row for line in lines for row in (line.published_method, line.own_method) if row]
        return bool(exit_status_of(row.status for row in rows))


class Recount(Model):
    published: PublishedCount
    layers: int
    intensity: float | None
    deviation: float | None
    bound: Bound | None
    contrast_layers: int | None
    contrast_intensity: float | None
    verdict: Verdict


class Counted(Model):
    table: CountTable
    recounts: tuple[Recount, ...]

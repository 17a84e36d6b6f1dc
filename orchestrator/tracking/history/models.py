"""A run in brief, and each case over many runs."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple

from orchestrator.devices.hardware import Description, Difference
from orchestrator.schema.base import Model
from orchestrator.schema.case import Case
from orchestrator.schema.results import Status

Traits = tuple[tuple[str, str], ...]
"""Named facts, such as `("governor", "ondemand")`."""


class CaseSummary(Model):
    case: Case
    status: Status
    median_ns: float | None = None
    low_ns: float | None = None
    high_ns: float | None = None
    object_sha256: str | None = None
    build: Traits = ()
    device: Traits = ()


class RunSummary(Model):
    """Derived from a run's samples, and never the record. It holds nothing emulated."""

    run_id: str
    started_at: datetime
    commit: str | None
    subject: str = "kernels"
    hardware: dict[str, Description]
    """By device, for those that answered."""
    cases: tuple[CaseSummary, ...]


class Point(NamedTuple):
    """One run's time for one case. A tuple, since ten years hold some 200,000."""

    run_id: str
    started_at: datetime
    commit: str | None
    median_ns: float
    low_ns: float | None
    high_ns: float | None
    object_sha256: str | None
    build: Traits
    device: Traits


class ChangePoint(Model):
    """Where a case's time moved to a new level and stayed."""

    index: int
    """Of the first point at the new level, which `run_id` and `started_at` name."""
    run_id: str
    started_at: datetime
    previous_run_id: str
    before_ns: float
    """The median over the runs since the change before, as `after_ns` is until the next."""
    after_ns: float
    ratio: float
    cause: Literal["code", "drift"]
    """Whether the kernel object changed between the two runs."""
    differences: tuple[Difference, ...]
    """In the build for `code`, on the device for `drift`."""


@dataclass(frozen=True)
class History:
    case: Case
    points: tuple[Point, ...]
    """Oldest first. Empty if the case never had a time."""
    change_points: tuple[ChangePoint, ...]
    noise: float | None
    """The usual scatter from run to run, as a share of the time. None with too few runs."""
    failures: int
    latest_status: Status

"""What a device sends: the harness's record of one launch, and the conductor's events."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from orchestrator.schema.base import Model

CHECK_ROUND = -1


class Message(Model):
    format_version: Literal[1]


class Timing(Model):
    calls: PositiveInt
    batch_ns: tuple[PositiveInt, ...] = Field(min_length=1)
    clock_step_ns: PositiveInt
    calls_per_restore: PositiveInt | None = None
    cycles: NonNegativeInt | None = None
    instructions: NonNegativeInt | None = None


class Fault(Model):
    kind: Literal["mismatch", "no_result", "overrun", "input_changed"]
    subject: NonNegativeInt
    """The number of an output for the first two kinds, and of a region for the others."""
    index: NonNegativeInt
    count: NonNegativeInt
    got: str
    """Text, as is `expected`, because a wrong value is often NaN."""
    expected: str


class Record(Message):
    token: str
    status: Literal["ok", "wrong_answer"]
    timing: Timing | None = None
    fault: Fault | None = None

    @model_validator(mode="after")
    def _fault_goes_with_status(self) -> Self:
        if (self.fault is None) != (self.status == "ok"):
            raise ValueError("the status and the fault disagree")
        return self


class Started(Message):
    event: Literal["started"]
    token: str
    core: int
    governor_problem: str


class Launched(Message):
    event: Literal["launch"]
    entry: NonNegativeInt
    round: int = Field(ge=CHECK_ROUND)
    ending: Literal["exited", "signalled", "timeout", "flooded"]
    code: int
    record: str
    """Not yet trusted: a bad one costs its own case and no other."""
    chatter: str


class HealthRead(Message):
    event: Literal["health"]
    round: NonNegativeInt
    readings: str


class Spoiled(Message):
    event: Literal["spoiled"]
    first_round: NonNegativeInt
    last_round: int
    reason: str


class Remark(Message):
    event: Literal["alive", "waiting", "busy", "cooling", "series_done", "error"]
    detail: str = ""


Event = Annotated[Started | Launched | HealthRead | Spoiled | Remark, Field(discriminator="event")]

"""The conductor's events."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt

from orchestrator.schema.base import Model

CHECK_ROUND = -1


class Message(Model):
    format_version: Literal[1]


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


class Gauged(Message):
    event: Literal["gauged"]
    best: NonNegativeInt
    least: NonNegativeInt
    most: NonNegativeInt
    """A launch whose gauge is outside these had a busy core."""


class Remark(Message):
    event: Literal[
        "alive", "waiting", "queued", "busy", "cooling", "series_done", "upload_failed", "error"
    ]
    detail: str = ""


Event = Annotated[
    Started | Launched | HealthRead | Spoiled | Gauged | Remark, Field(discriminator="event")
]

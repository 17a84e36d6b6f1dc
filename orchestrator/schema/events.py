"""What long-running work tells whoever is watching. Only `cli` prints."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    """`subject` (a device, a download) is at `stage`. It may come often, and from any thread."""

    subject: str
    stage: str
    done: int | None = None
    total: int | None = None
    finished: bool = False


@dataclass(frozen=True)
class Notice:
    """One sentence that the user should see."""

    text: str


Listener = Callable[[Progress | Notice], None]


def ignore(event: Progress | Notice) -> None:
    """The listener for work that nobody watches."""

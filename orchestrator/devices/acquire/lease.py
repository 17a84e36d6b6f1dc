"""A device that is ours for now, and the wait for it."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from orchestrator.schema.errors import BusyError, StoppedError
from orchestrator.schema.inventory import Device


@dataclass(frozen=True)
class Lease:
    device: Device
    """With all that it takes to reach it."""
    check: Callable[[], None] = lambda: None
    """Asked after a failure. It raises RevokedError if the device is no longer ours."""
    ends_unnoticed: bool = False
    """Whether the link would outlast that. It is then asked before each series is kept."""


@dataclass(frozen=True)
class Wait:
    """Time in a queue, which no deadline of a visit includes."""

    tell: Callable[[str], None]
    stop: threading.Event
    limit_s: float | None
    timeout_s: float
    """For each request to the scheduler."""
    began: float = field(default_factory=time.monotonic)

    def pause(self, seconds: float, what_for: str | None) -> None:
        """Sleeps, and raises if the wait is too long or was stopped.

        `what_for` completes "waiting ...", and is None until a queue has been seen.
        """
        if what_for:
            self.tell(f"waiting {what_for}")
            if self.limit_s and time.monotonic() - self.began > self.limit_s:
                raise BusyError(
                    f"After {self.limit_s:g} s it was still waiting {what_for}. "
                    "Try later, or wait longer with `max_wait_s`."
                )
        if self.stop.wait(seconds):
            raise StoppedError("Stopped.")

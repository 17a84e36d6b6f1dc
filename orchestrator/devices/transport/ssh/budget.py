"""The time left for connecting, which `close` can also end."""

import threading
import time
from collections.abc import Iterator

from orchestrator.schema.errors import StoppedError

_TICK_S = 0.1


class Budget:
    def __init__(self, total_s: float, stop: threading.Event) -> None:
        self.total_s = total_s
        self.deadline = time.monotonic() + total_s
        self.stop = stop

    @property
    def left_s(self) -> float:
        return max(0.0, self.deadline - time.monotonic())

    def part(self, seconds: float) -> "Budget":
        return Budget(min(seconds, self.left_s), self.stop)

    def raise_if_stopped(self) -> None:
        if self.stop.is_set():
            raise StoppedError("Stopped.") from None

    def ticks(self) -> Iterator[float]:
        """Short waits that add up to the time left."""
        self.raise_if_stopped()
        while left_s := self.left_s:
            yield min(left_s, _TICK_S)
            self.raise_if_stopped()

"""The time left for connecting, which `close` can also end, and the waits that draw on it."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import TypeVar

from orchestrator.schema.errors import LinkError, StoppedError

_T = TypeVar("_T")
_TICK_S = 0.1
_MAX_TURNS = 8
"""sshd starts to drop logins when ten are under way."""
_LEASE_S = 5.0
"""Dead devices behind a jump host must not keep the live ones waiting until their deadline."""

_turn_ended = threading.Condition()
_turns: defaultdict[str, list[float]] = defaultdict(list)


class Budget:
    def __init__(self, total_s: float, stop: threading.Event) -> None:
        self.total_s = total_s
        self.deadline = time.monotonic() + total_s
        self._stop = stop

    @property
    def left_s(self) -> float:
        return max(0.0, self.deadline - time.monotonic())

    def part(self, seconds: float) -> "Budget":
        return Budget(min(seconds, self.left_s), self._stop)

    def call(self, blocking: Callable[[], _T]) -> _T:
        """Waits for a call that cannot be interrupted, or leaves it behind with a TimeoutError."""
        outcome: Future[_T] = Future()

        def work() -> None:
            try:
                outcome.set_result(blocking())
            except Exception as error:
                outcome.set_exception(error)

        threading.Thread(target=work, daemon=True).start()
        if not any(wait([outcome], wait_s).done for wait_s in self._ticks()):
            raise TimeoutError
        return outcome.result()

    @contextmanager
    def turn_at(self, server: str) -> Iterator[None]:
        with _turn_ended:
            for wait_s in self._ticks():
                now = time.monotonic()
                if sum(now - start < _LEASE_S for start in _turns[server]) < _MAX_TURNS:
                    _turns[server].append(now)
                    break
                _turn_ended.wait(wait_s)
            else:
                raise LinkError(
                    f"Timed out after {self.total_s:g} s behind other devices' logins. "
                    "Check the server's load, or run fewer devices at once."
                )
        try:
            yield
        finally:
            with _turn_ended:
                _turns[server].remove(now)
                _turn_ended.notify_all()

    def _ticks(self) -> Iterator[float]:
        while not self._stop.is_set():
            if not (left_s := self.left_s):
                return
            yield min(left_s, _TICK_S)
        raise StoppedError("Stopped.") from None

"""One call of orch, with all its threads: what they share, and how they are stopped together."""

import os
import threading
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar, cast

from orchestrator.schema.errors import StoppedError

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Operation:
    """It ends with the call, so neither its cancellation nor its memory reaches another."""

    def __init__(self) -> None:
        self.cancelled = threading.Event()
        self.memos: dict[object, Callable[[Any], Any]] = {}
        self._on_cancel: set[Callable[[], None]] = set()
        self._lock = threading.RLock()  # A signal handler may cancel.

    def cancel(self) -> None:
        with self._lock:
            self.cancelled.set()
            for stop in self._on_cancel:
                stop()

    def raise_if_cancelled(self) -> None:
        if self.cancelled.is_set():
            raise StoppedError("Interrupted.")

    @contextmanager
    def stopping(self, stop: Callable[[], None]) -> Iterator[None]:
        """Calls `stop` when the block ends, and as soon as the operation is cancelled."""
        try:
            with self._lock:
                self._on_cancel.add(stop)
            self.raise_if_cancelled()
            yield
        finally:
            with self._lock:
                self._on_cancel.discard(stop)
            stop()


_current: ContextVar[Operation | None] = ContextVar("operation", default=None)


def current() -> Operation:
    return _current.get() or Operation()


@contextmanager
def operation(joining: Operation | None = None) -> Iterator[Operation]:
    """Begins an operation, unless one is under way. It also serves as a decorator."""
    own = joining or current()
    token = _current.set(own)
    try:
        yield own
    finally:
        _current.reset(token)


@contextmanager
def workers(count: int | None = None) -> Iterator[ThreadPoolExecutor]:
    """Yields a pool of this operation's threads, one for each core by default.

    An interrupt cancels the operation.
    """
    with operation() as own:
        pool = ThreadPoolExecutor(count or os.cpu_count(), "orch", _current.set, (own,))
        try:
            yield pool
        except KeyboardInterrupt:
            own.cancel()
            raise
        finally:
            pool.shutdown(cancel_futures=True)


def once_each(work: Callable[[K], V]) -> Callable[[K], V]:
    """Memoises a function. Unlike with `functools.cache`, threads that come early wait."""
    locks: dict[K, threading.Lock] = {}
    done: dict[K, V] = {}

    def shared(key: K) -> V:
        with locks.setdefault(key, threading.Lock()):
            if key not in done:
                done[key] = work(key)
            return done[key]

    return shared


def once_an_operation(work: Callable[[K], V]) -> Callable[[K], V]:
    """Memoises a function for one operation: the cache may be deleted before the next."""
    return lambda key: cast(V, current().memos.setdefault(work, once_each(work))(key))

"""Work that every device's thread asks for at the same moment."""

import threading
from collections.abc import Callable, Hashable
from typing import TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


def once_each(work: Callable[[K], V]) -> Callable[[K], V]:
    """As `functools.cache`, which lets all the threads that come early do the work too."""
    locks: dict[K, threading.Lock] = {}
    done: dict[K, V] = {}

    def shared(key: K) -> V:
        with locks.setdefault(key, threading.Lock()):
            if key not in done:
                done[key] = work(key)
            return done[key]

    return shared

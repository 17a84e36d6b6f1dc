"""Limits the logins under way at one server: sshd starts to drop them at ten."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from orchestrator.devices.transport.ssh.budget import Budget
from orchestrator.schema.errors import LinkError

MAX_CONNECTS = 8
_LEASE_S = 5.0
"""Dead devices behind a jump host must not keep the live ones waiting until their deadline."""

_freed = threading.Condition()
_started: defaultdict[str, list[float]] = defaultdict(list)


@contextmanager
def connect_slot(server: str, budget: Budget) -> Iterator[None]:
    with _freed:
        for wait_s in budget.ticks():
            now = time.monotonic()
            if sum(now - start < _LEASE_S for start in _started[server]) < MAX_CONNECTS:
                _started[server].append(now)
                break
            _freed.wait(wait_s)
        else:
            raise LinkError(
                f"Timed out after {budget.total_s:g} s behind other devices' logins. "
                "Check the server's load, or run fewer devices at once."
            )
    try:
        yield
    finally:
        with _freed:
            _started[server].remove(now)
            _freed.notify_all()

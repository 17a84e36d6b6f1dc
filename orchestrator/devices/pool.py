"""How like boards share one device's series. Each takes the next when it has ended its last."""

import hashlib
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

from orchestrator.devices.hardware import Description, kind_among, set_against
from orchestrator.devices.jobs import Outcome
from orchestrator.schema.errors import DeviceError, StoppedError

_MOST_TRIES = 3
"""A kernel that takes its board down must not take the whole pool."""
_TICK_S = 0.1


def usual_kind(hardware: Mapping[str, Description]) -> tuple[Description, int]:
    """Returns the hardware that most members have, and how many do. A tie goes to the first."""
    kinds: list[Description] = []
    ((number, count),) = Counter(kind_among(kinds, h) for h in hardware.values()).most_common(1)
    return kinds[number], count


def failure_of(failures: Mapping[str, Outcome]) -> Outcome:
    """Combines its members' failures into that of a pool that left work undone."""
    statuses = {each.status for each in failures.values()}
    lines = [f"{member}: {each.message}" for member, each in failures.items()]
    message = "\n".join(["no board of the pool could do it.", *lines])
    return Outcome(statuses.pop() if len(statuses) == 1 else "unreachable", message)


class Pool:
    """Members and series go by their names. Every member calls `join` first and `leave` last."""

    def __init__(self, members: Sequence[str], patience_s: float) -> None:
        """`patience_s` bounds the wait for members that might outvote the first to arrive."""
        self._members, self._patience_s = members, patience_s
        self._change = threading.Condition()
        self._stops: dict[str, Callable[[], None]] = {}
        self._hardware: dict[str, Description] = {}
        self._usual: Description | None = None
        self._left: dict[str, Outcome | None] = {}
        self._owners: dict[str, str] = {}
        self._waiting: dict[str, None] = {}
        self._running: dict[str, str] = {}
        self._tries: Counter[str] = Counter()
        self._knows_all = self._is_given_up = self.is_over = False

    def join(self, member: str, stop: Callable[[], None]) -> None:
        """Adds a member. `stop` is called if the work ends before it is ready for any."""
        with self._change:
            self._stops[member] = stop
            if self.is_over:
                raise StoppedError("Not needed.")

    def admit(self, member: str, hardware: Description, stop: threading.Event) -> None:
        """Waits until the pool's usual hardware is known, and raises if this member's differs."""
        give_up = time.monotonic() + self._patience_s
        with self._change:
            self._hardware[member] = hardware
            while not self._usual:
                seen = {
                    each: self._hardware[each] for each in self._members if each in self._hardware
                }
                usual, count = usual_kind(seen)
                unheard = len({*self._members} - seen.keys() - self._left.keys())
                if count > len(seen) - count + unheard or not unheard or time.monotonic() > give_up:
                    self._usual = usual
                    self._change.notify_all()
                else:
                    self._pause(stop)
        if unlike := set_against(hardware, self._usual):
            raise DeviceError(f"it is unlike the rest: {unlike}. List it as a device.")

    def offer(self, member: str, series: Iterable[str], is_all: bool = True) -> None:
        """Adds the series that a member could do, now that it holds its lock.

        If those are not all, as on a full disk, a later member may still bring more.
        """
        with self._change:
            self._knows_all |= is_all
            self._stops.pop(member)
            for name in series:
                if name not in self._owners:
                    self._owners[name] = max(self._members, key=lambda m: _affinity(m, name))
                    self._waiting[name] = None

    def take(self, member: str, able: Mapping[str, object]) -> str | None:
        """Ends a member's last series, and returns its next if there is one.

        It gets its own first, so that most stay on one board from night to night, and then the last
        of whoever has the most left.
        """
        with self._change:
            self._running.pop(member, None)
            if not (possible := [name for name in self._waiting if name in able]):
                return None
            backlogs = Counter(self._owners[name] for name in possible)
            owner = member if member in backlogs else backlogs.most_common(1)[0][0]
            theirs = [name for name in possible if self._owners[name] == owner]
            name = self._running[member] = theirs[0 if owner == member else -1]
            del self._waiting[name]
            return name

    def stand_by(self, able: Mapping[str, object], stop: threading.Event) -> bool:
        """Waits for a series that another member drops, and returns whether there is one."""
        with self._change:
            while not any(name in able for name in self._waiting):
                if not self._running:
                    break
                self._pause(stop)
            else:
                return True
            self.is_over |= self._knows_all and not self._waiting
            latecomers = [*self._stops.values()] if self.is_over else []
            self._change.notify_all()
        for dismiss in latecomers:
            dismiss()
        return False

    def leave(self, member: str, failure: Outcome | None) -> Outcome | None:
        """Removes a member. The last one gets the pool's failure, if work is left undone."""
        with self._change:
            self._left[member] = failure
            self._stops.pop(member, None)
            if dropped := self._running.pop(member, None):
                self._tries[dropped] += 1
                if self._tries[dropped] < _MOST_TRIES:
                    self._waiting[dropped] = None
                else:
                    self._is_given_up = True
            self._change.notify_all()
            if len(self._left) < len(self._members) or (self.is_over and not self._is_given_up):
                return None
            failures = {name: each for name in self._members if (each := self._left[name])}
            return failure_of(failures) if failures else None

    def _pause(self, stop: threading.Event) -> None:
        self._change.wait(_TICK_S)
        if stop.is_set():
            raise StoppedError("Stopped.")


def _affinity(member: str, series: str) -> bytes:
    return hashlib.sha256(f"{member}\0{series}".encode()).digest()

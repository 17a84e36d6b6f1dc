"""The threads that visit devices: how many there may be, and how they are stopped."""

import resource
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, as_completed, wait
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field

from orchestrator.devices.visit import Visit
from orchestrator.schema.inventory import Device
from orchestrator.system.macos import staying_awake
from orchestrator.system.operation import current, operation
from orchestrator.workspace.profiles import load_profile, profile_names

_STOP_GRACE_S = 3.0
_MOST_AT_ONCE = 250
"""Each costs threads and buffers."""
_USUAL_OPEN_FILES, _OTHER_FILES = 1024, 128
_FILES_A_VISIT = {"ssh": 3, "slurm": 8}
"""With one for a result. Any other transport has three pipes, and two more for a moment."""


@dataclass(eq=False)
class Desk:
    """One thread, which makes visit after visit."""

    all: list["Desk"]
    has_built: threading.Event = field(default_factory=threading.Event)
    visit: Visit | None = None

    @contextmanager
    def hosting(self, visit: Visit) -> Iterator[Visit]:
        self.visit = visit
        self.has_built.clear()
        visit.while_queued = self.has_built.set
        with closing(visit), current().stopping(visit.stop):
            yield visit


def side_by_side(errands: Sequence[Callable[[Desk], None]], boards: Sequence[Device]) -> None:
    """As many at once as the limit on open files allows. The first to raise stops them all."""
    todo, desks = deque(errands), list[Desk]()
    desks += [Desk(desks) for _ in range(min(len(todo), _most_at_once(boards)))]

    def thread(desk: Desk, ending: Future[None]) -> None:
        try:
            with operation(own):
                while errand := _next_of(todo):
                    own.raise_if_cancelled()
                    errand(desk)
            ending.set_result(None)
        except BaseException as error:
            ending.set_exception(error)
        desk.has_built.set()

    endings = {desk: Future[None]() for desk in desks}
    with staying_awake(), operation() as own:
        try:
            # A pool would wait at exit for a thread that is stuck in a look-up or a reference.
            for desk_and_ending in endings.items():
                threading.Thread(target=thread, args=desk_and_ending, daemon=True).start()
            # Every device will be matched against these. Until then its thread only waits.
            for name in profile_names():
                load_profile(name)
            for ending in as_completed(endings.values()):
                ending.result()
        except BaseException:
            own.cancel()
            wait(endings.values(), _STOP_GRACE_S)
            for visit in filter(None, (desk.visit for desk in desks)):
                visit.close()
            raise


def _next_of(todo: deque[Callable[[Desk], None]]) -> Callable[[Desk], None] | None:
    with suppress(IndexError):
        return todo.popleft()
    return None


def _most_at_once(boards: Sequence[Device]) -> int:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    # macOS starts a process with 256, and lets it ask for more.
    if 0 <= soft < _USUAL_OPEN_FILES and soft != hard:
        soft = _USUAL_OPEN_FILES if hard < 0 else min(_USUAL_OPEN_FILES, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    each = max((_FILES_A_VISIT.get(board.transport, 6) for board in boards), default=1)
    return _MOST_AT_ONCE if soft < 0 else min(max((soft - _OTHER_FILES) // each, 1), _MOST_AT_ONCE)

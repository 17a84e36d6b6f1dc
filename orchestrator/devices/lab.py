"""Visits devices side by side. What to do there is up to the caller."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import partial

from orchestrator.devices.desks import Desk, side_by_side
from orchestrator.devices.emulation import launcher_of
from orchestrator.devices.jobs import Limits, Outcome, outcome_of_error
from orchestrator.devices.pool import Pool, failure_of
from orchestrator.devices.targets import is_this_machine
from orchestrator.devices.visit import Visit
from orchestrator.schema.errors import (
    DeviceError,
    OrchError,
    StoppedError,
    StoreError,
    ToolchainError,
)
from orchestrator.schema.events import Listener, Notice, Progress
from orchestrator.schema.inventory import Device, Inventory
from orchestrator.schema.results import DeviceRecord
from orchestrator.system.operation import current


def ready_devices(inventory: Inventory, listen: Listener) -> tuple[tuple[Device, ...], list[str]]:
    """The devices to visit, emulators installed, and a notice for each that is left out."""
    skipped = dict(inventory.skipped)
    devices = []
    for device in inventory.devices:
        try:
            for board in device.boards:
                launcher_of(board, listen)
        except ToolchainError as error:
            if device.optional:
                skipped[device.name] = str(error)
                continue
        devices.append(device)
    notices = [f"{name}: skipped: {reason}" for name, reason in skipped.items()]
    for notice in notices:
        listen(Notice(notice))
    return tuple(devices), notices


def boards_of(devices: Sequence[Device]) -> list[Device]:
    """Each member of a pool, as if it were a device."""
    return [board for device in devices for board in device.boards]


def visit_all(
    devices: Sequence[Device],
    attend: Callable[[Visit], None],
    run_id: str,
    limits: Limits,
    listen: Listener,
    on_failure: Callable[[str, Outcome], None] = lambda name, failure: None,
    *,
    like: Mapping[str, DeviceRecord] | None = None,
    on_dropout: Callable[[str], None] | None = None,
) -> dict[str, Outcome]:
    """Returns the failures by device. Raises what concerns the controller, as a full disk does.

    `attend` and `on_failure` are called on each device's own thread: the others may take all night.
    A pool is attended on its first member that does not fail or, with `on_dropout`, on all of them,
    which then share their series. `like` has the kind of board that each device must give.
    """
    tour = _Tour(attend, run_id, limits, listen, on_failure, like or {})
    errands: list[Callable[[Desk], None]] = []
    for device in devices:
        if device.pool and on_dropout:
            pool = Pool([board.member or "" for board in device.pool], limits.timeout_s)
            errands += [partial(tour.together, pool, board, on_dropout) for board in device.pool]
        else:
            errands.append(partial(tour.in_turn, device))
    side_by_side(errands, boards_of(devices))
    return tour.failures


@contextmanager
def first_to_answer(
    device: Device, run_id: str, limits: Limits, listen: Listener
) -> Iterator[Visit]:
    """A visit on the caller's own thread, to the device or to one board of its pool."""
    for board in device.boards:
        with closing(Visit(board, run_id, limits, listen)) as visit:
            try:
                visit.arrive()
            except DeviceError as error:
                if board is device.boards[-1]:
                    raise
                listen(_trying_the_next(board, str(error)))
                continue
            yield visit
            return


def _trying_the_next(board: Device, cause: str | None) -> Notice:
    return Notice(f"{board.label}: {cause} Trying the next board.")


@dataclass
class _Tour:
    attend: Callable[[Visit], None]
    run_id: str
    limits: Limits
    listen: Listener
    on_failure: Callable[[str, Outcome], None]
    like: Mapping[str, DeviceRecord]
    failures: dict[str, Outcome] = field(default_factory=dict)

    def in_turn(self, device: Device, desk: Desk) -> None:
        failures = {}
        for board in device.boards:
            if not (failure := self._visit(board, desk)):
                return
            failures[board.member or ""] = failure
            if board is not device.boards[-1]:
                self.listen(_trying_the_next(board, failure.message))
        self._fail(device.label, failure_of(failures) if device.pool else failures.popitem()[1])

    def together(
        self, pool: Pool, board: Device, on_dropout: Callable[[str], None], desk: Desk
    ) -> None:
        if failure := self._visit(board, desk, pool):
            on_dropout(f"{board.label} dropped out of its pool: {failure.message}")
        if failure := pool.leave(board.member or "", failure):
            self._fail(board.name, failure)

    def _visit(self, board: Device, desk: Desk, pool: Pool | None = None) -> Outcome | None:
        visit, like = Visit(board, self.run_id, self.limits, self.listen), self.like.get(board.name)
        visit.before_measuring = partial(self._wait_for_builds, desk)
        failure, ending = None, "done"
        try:
            with desk.hosting(visit):
                visit.arrive_in(pool, like) if pool else visit.arrive(like)
                self.attend(visit)
        except OrchError as error:
            if current().cancelled.is_set() or isinstance(error, StoreError):
                raise
            if not isinstance(error, StoppedError):
                ending = (failure := outcome_of_error(error)).status
            elif pool and pool.is_over:
                ending = "not needed"
            else:
                raise
        self.listen(Progress(visit.device.label, ending, finished=True))
        return failure

    def _fail(self, device: str, failure: Outcome) -> None:
        self.failures[device] = failure
        self.on_failure(device, failure)

    def _wait_for_builds(self, desk: Desk) -> None:
        """Builds wait for a measurement on this machine, so other devices' builds go first."""
        assert desk.visit
        desk.has_built.set()
        building = [each for each in desk.all if not each.has_built.is_set()]
        if building and is_this_machine(desk.visit.record.facts):
            self.listen(Progress(desk.visit.device.label, "waiting for the other devices' builds"))
            for each in building:
                each.has_built.wait()
        current().raise_if_cancelled()

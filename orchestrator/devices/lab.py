"""Visits every device at once, a thread for each. What to do there is up to the caller."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from orchestrator.devices.conductor.program import build_conductor
from orchestrator.devices.jobs import Job, Limits, Outcome, outcome_of_error
from orchestrator.devices.session import Session
from orchestrator.devices.targets import identify, is_this_machine, native_target
from orchestrator.schema.errors import OrchError, StoppedError, StoreError, ToolchainError
from orchestrator.schema.events import Listener, Notice, Progress
from orchestrator.schema.inventory import Device, Inventory
from orchestrator.schema.results import DeviceRecord
from orchestrator.system.operation import Operation, once_an_operation, operation
from orchestrator.system.process import staying_awake
from orchestrator.toolchain.emulator import qemu_launcher
from orchestrator.workspace.profiles import load_profile, profile_names

_STOP_GRACE_S = 3.0
_conductor_for = once_an_operation(build_conductor)


def ready_devices(inventory: Inventory, listen: Listener) -> tuple[tuple[Device, ...], list[str]]:
    """The devices to visit, emulators installed, and a notice for each that is left out."""
    skipped = dict(inventory.skipped)
    devices = []
    for device in inventory.devices:
        try:
            _launcher(device, listen)
        except ToolchainError as error:
            if device.optional:
                skipped[device.name] = str(error)
                continue
        devices.append(device)
    notices = [f"{name}: skipped: {reason}" for name, reason in skipped.items()]
    for notice in notices:
        listen(Notice(notice))
    return tuple(devices), notices


class Visit:
    """A session with a device that has been identified, and the programs that it needs there."""

    record: DeviceRecord

    def __init__(self, device: Device, run_id: str, limits: Limits, listen: Listener) -> None:
        self.device, self._listen = device, listen
        self.session = Session(device, run_id, limits, listen)
        self.before_measuring: Callable[[], None] = lambda: None

    def arrive(self) -> None:
        self.record = identify(self.device, self.session.arrive(), self._listen)
        self._launcher = _launcher(self.device, self._listen)

    def conduct(self, jobs: Sequence[Job]) -> None:
        """One batch. The lock is taken for the first, and kept until the session releases it."""
        if jobs:
            libc = None if self.record.emulated else self.device.libc
            conductor = _conductor_for(native_target(self.record.facts, libc))
            self.before_measuring()
            self.session.conduct(conductor, self._launcher, jobs)


def visit_all(
    devices: Sequence[Device],
    attend: Callable[[Visit], None],
    run_id: str,
    limits: Limits,
    listen: Listener,
    on_failure: Callable[[str, Outcome], None] = lambda name, failure: None,
) -> dict[str, Outcome]:
    """Returns the failures by device. Raises what concerns the controller, as a full disk does.

    `attend` and `on_failure` are called on each device's own thread: the others may take all night.
    """
    visits = [Visit(device, run_id, limits, listen) for device in devices]
    with staying_awake(), operation() as own:
        return _Tour(visits, attend, on_failure, own, listen).run()


@dataclass
class _Tour:
    visits: Sequence[Visit]
    attend: Callable[[Visit], None]
    on_failure: Callable[[str, Outcome], None]
    own: Operation
    listen: Listener
    failures: dict[str, Outcome] = field(default_factory=dict)
    fatal: BaseException | None = None
    building: set[Visit] = field(default_factory=set)
    visiting: set[Visit] = field(default_factory=set)
    changed: threading.Condition = field(default_factory=threading.Condition)

    def run(self) -> dict[str, Outcome]:
        self.building, self.visiting = set(self.visits), set(self.visits)
        try:
            for visit in self.visits:
                threading.Thread(target=self._thread, args=(visit,), daemon=True).start()
            # Every device will be matched against these. Until then its thread only waits.
            for name in profile_names():
                load_profile(name)
            with self.changed:
                self.changed.wait_for(lambda: self.fatal or not self.visiting)
            if self.fatal:
                raise self.fatal
        except BaseException as error:
            with self.changed:
                self.fatal = error
                self.changed.notify_all()
            self.own.cancel()
            with self.changed:
                self.changed.wait_for(lambda: not self.visiting, _STOP_GRACE_S)
            raise
        return self.failures

    def _thread(self, visit: Visit) -> None:
        visit.before_measuring = partial(self._wait_for_builds, visit)
        try:
            with operation(self.own), self.own.stopping(visit.session.close):
                self.listen(Progress(visit.device.name, self._outcome_of(visit), finished=True))
        except BaseException as error:
            self.fatal = self.fatal or error
        finally:
            with self.changed:
                self.building.discard(visit)
                self.visiting.discard(visit)
                self.changed.notify_all()

    def _outcome_of(self, visit: Visit) -> str:
        try:
            visit.arrive()
            self.attend(visit)
        except OrchError as error:
            if self.fatal or isinstance(error, StoreError | StoppedError):
                raise
            failure = self.failures[visit.device.name] = outcome_of_error(error)
            self.on_failure(visit.device.name, failure)
            return failure.status
        return "done"

    def _wait_for_builds(self, visit: Visit) -> None:
        """Builds wait for a measurement on this machine, so other devices' builds go first."""
        with self.changed:
            self.building.discard(visit)
            self.changed.notify_all()
            if is_this_machine(visit.record.facts) and self.building:
                self.listen(Progress(visit.device.name, "waiting for the other devices' builds"))
                self.changed.wait_for(lambda: self.fatal or not self.building)
        if self.fatal:
            raise StoppedError("Interrupted.")


def _launcher(device: Device, listen: Listener) -> tuple[str, ...]:
    if device.transport != "qemu":
        return device.launcher
    profile = load_profile(device.profile) if device.profile else None
    if profile and (profile.target.os, profile.target.arch) != ("linux", "aarch64"):
        raise ToolchainError(
            f"qemu runs AArch64 Linux programs only, and {profile.name} needs others. "
            "Choose a profile such as raspberry-pi-5."
        )
    return (*device.launcher, *qemu_launcher(profile.qemu_cpu if profile else None, listen))

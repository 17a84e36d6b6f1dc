"""Visits every device at once, a thread for each. What to do there is up to the caller."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from orchestrator.devices.conductor.program import build_conductor
from orchestrator.devices.jobs import Job, Limits
from orchestrator.devices.session import Session
from orchestrator.devices.targets import identify, is_this_machine, native_target
from orchestrator.schema.errors import (
    BuildError,
    BusyError,
    DeadlineError,
    InputError,
    OrchError,
    ProtocolError,
    StoppedError,
    StoreError,
    ToolchainError,
    UnsupportedBuildError,
)
from orchestrator.schema.events import Listener, Notice, Progress
from orchestrator.schema.inventory import Device, Inventory
from orchestrator.schema.results import DeviceRecord, Status
from orchestrator.system.awake import staying_awake
from orchestrator.system.once import once_each
from orchestrator.system.process import stop_all
from orchestrator.toolchain.emulator import qemu_launcher
from orchestrator.workspace.profiles import load_profile, profile_names

_STOP_GRACE_S = 3.0

Prepare = Callable[[DeviceRecord], Sequence[Job]]
"""Builds what a probed device is to run. It is called on that device's thread."""


@dataclass(frozen=True)
class Failure:
    """Why a device did not finish its jobs. Those that it did finish were delivered."""

    status: Status
    message: str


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


def visit_all(
    devices: Sequence[Device],
    prepare: Prepare,
    run_id: str,
    limits: Limits,
    listen: Listener,
    on_failure: Callable[[str, Failure], None] = lambda name, failure: None,
) -> dict[str, Failure]:
    """Returns the failures by device. Raises what concerns the controller, as a full disk does.

    `on_failure` hears of each at once, on that device's thread: the others may take all night.
    """
    with staying_awake():
        return _Tour(devices, prepare, run_id, limits, listen, on_failure).run()


class _Tour:
    def __init__(
        self,
        devices: Sequence[Device],
        prepare: Prepare,
        run_id: str,
        limits: Limits,
        listen: Listener,
        on_failure: Callable[[str, Failure], None],
    ) -> None:
        self._devices, self._prepare, self._listen = devices, prepare, listen
        self._on_failure = on_failure
        self._conductor_for = once_each(build_conductor)
        self._visits = {device.name: Session(device, run_id, limits, listen) for device in devices}
        self._failures: dict[str, Failure] = {}
        self._fatal: BaseException | None = None
        self._changed = threading.Condition()
        self._building = set(self._visits)
        self._visiting = set(self._visits)

    def run(self) -> dict[str, Failure]:
        try:
            for device in self._devices:
                threading.Thread(target=self._attend, args=(device,), daemon=True).start()
            # Every device will be matched against these. Until then its thread only waits.
            for name in profile_names():
                load_profile(name)
            with self._changed:
                self._changed.wait_for(lambda: self._fatal or not self._visiting)
            if self._fatal:
                raise self._fatal
        except BaseException as error:
            self._stop(error)
            raise
        return self._failures

    def _stop(self, cause: BaseException) -> None:
        deadline = time.monotonic() + _STOP_GRACE_S
        with self._changed:
            self._fatal = cause
            self._changed.notify_all()
        stop_all()
        for visit in self._visits.values():
            visit.close()
        with self._changed:
            self._changed.wait_for(lambda: not self._visiting, deadline - time.monotonic())

    def _attend(self, device: Device) -> None:
        name = device.name
        try:
            self._listen(Progress(name, self._outcome_of(device), finished=True))
        except BaseException as error:
            self._fatal = self._fatal or error
        finally:
            self._visits[name].close()
            with self._changed:
                self._building.discard(name)
                self._visiting.discard(name)
                self._changed.notify_all()

    def _outcome_of(self, device: Device) -> str:
        try:
            self._visit(device)
        except OrchError as error:
            if self._fatal or isinstance(error, StoreError | StoppedError):
                raise
            failure = self._failures[device.name] = Failure(status_of(error), str(error))
            self._on_failure(device.name, failure)
            return failure.status
        return "done"

    def _visit(self, device: Device) -> None:
        visit = self._visits[device.name]
        facts = visit.arrive()
        record = identify(device, facts, self._listen)
        launcher = _launcher(device, self._listen)
        jobs = self._prepare(record)
        if not jobs:
            return
        conductor = self._conductor_for(
            native_target(facts, None if record.emulated else device.libc)
        )
        with self._changed:
            self._building.discard(device.name)
            self._changed.notify_all()
            # Builds wait for a measurement on this machine, so other devices' builds go first.
            if is_this_machine(facts) and self._building:
                self._listen(Progress(device.name, "waiting for the other devices' builds"))
                self._changed.wait_for(lambda: self._fatal or not self._building)
        if self._fatal:
            raise StoppedError("Interrupted.")
        visit.conduct(conductor, launcher, jobs)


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


def status_of(error: OrchError) -> Status:
    kinds: dict[type[OrchError], Status] = {
        BusyError: "busy",
        DeadlineError: "timeout",
        ProtocolError: "invalid_output",
        UnsupportedBuildError: "skipped",
        BuildError: "build_failed",
        InputError: "build_failed",
    }
    return next(
        (status for kind, status in kinds.items() if isinstance(error, kind)), "unreachable"
    )

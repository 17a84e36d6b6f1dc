"""Visits every device at once, a thread for each. What to do there is up to the caller."""

import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, as_completed, wait
from functools import partial

from orchestrator.devices.conductor.program import build_conductor
from orchestrator.devices.emulation import launcher_of
from orchestrator.devices.jobs import Job, Limits, Outcome, outcome_of_error
from orchestrator.devices.session import Session
from orchestrator.devices.targets import identify, is_this_machine, native_target
from orchestrator.schema.errors import OrchError, StoppedError, StoreError, ToolchainError
from orchestrator.schema.events import Listener, Notice, Progress
from orchestrator.schema.inventory import Device, Inventory
from orchestrator.schema.results import DeviceRecord
from orchestrator.system.macos import staying_awake
from orchestrator.system.operation import current, once_an_operation, operation
from orchestrator.toolchain.emulator import counting_options
from orchestrator.workspace.profiles import load_profile, profile_names

_STOP_GRACE_S = 3.0
_conductor_for = once_an_operation(build_conductor)
_counting_on = once_an_operation(counting_options)


def ready_devices(inventory: Inventory, listen: Listener) -> tuple[tuple[Device, ...], list[str]]:
    """The devices to visit, emulators installed, and a notice for each that is left out."""
    skipped = dict(inventory.skipped)
    devices = []
    for device in inventory.devices:
        try:
            launcher_of(device, listen)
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
        facts = self.session.arrive()
        self._launcher = launcher_of(self.device, self._listen)
        record = identify(self.device, facts, self._listen)
        self.record = record.model_copy(update={"room": self.session.room})

    def conduct(self, jobs: Sequence[Job]) -> None:
        """One batch. The lock is taken for the first, and kept until the session releases it."""
        if jobs:
            libc = None if self.record.emulated else self.device.libc
            native = native_target(self.record.facts, libc)
            conductor = _conductor_for(native)
            counting = _counting_on(native) if self.device.transport == "qemu" else ()
            self.before_measuring()
            self.session.conduct(conductor, (*self._launcher, *counting), jobs)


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
    failures: dict[str, Outcome] = {}
    built = {device.name: threading.Event() for device in devices}

    def outcome_of(visit: Visit) -> str:
        visit.before_measuring = partial(_wait_for_builds, visit, built, listen)
        try:
            visit.arrive()
            attend(visit)
        except OrchError as error:
            if own.cancelled.is_set() or isinstance(error, StoreError | StoppedError):
                raise
            failure = failures[visit.device.name] = outcome_of_error(error)
            on_failure(visit.device.name, failure)
            return failure.status
        return "done"

    def thread(visit: Visit, ending: Future[None]) -> None:
        try:
            with operation(own), own.stopping(visit.session.close):
                listen(Progress(visit.device.name, outcome_of(visit), finished=True))
            ending.set_result(None)
        except BaseException as error:
            ending.set_exception(error)
        built[visit.device.name].set()

    endings = {Visit(device, run_id, limits, listen): Future[None]() for device in devices}
    with staying_awake(), operation() as own:
        try:
            # A pool would wait at exit for a thread that is stuck in a look-up or a reference.
            for visit_and_ending in endings.items():
                threading.Thread(target=thread, args=visit_and_ending, daemon=True).start()
            # Every device will be matched against these. Until then its thread only waits.
            for name in profile_names():
                load_profile(name)
            for ending in as_completed(endings.values()):
                ending.result()
        except BaseException:
            own.cancel()
            wait(endings.values(), _STOP_GRACE_S)
            raise
    return failures


def _wait_for_builds(visit: Visit, built: Mapping[str, threading.Event], listen: Listener) -> None:
    """Builds wait for a measurement on this machine, so other devices' builds go first."""
    built[visit.device.name].set()
    if is_this_machine(visit.record.facts) and not all(each.is_set() for each in built.values()):
        listen(Progress(visit.device.name, "waiting for the other devices' builds"))
        for each in built.values():
            each.wait()
    current().raise_if_cancelled()

"""Measures devices' ceilings, and remembers them."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from orchestrator.ceilings.answers import ceilings_from, probe_commands, shared_its_cores
from orchestrator.ceilings.memory import calibration_is_quick, remember, remembered
from orchestrator.ceilings.roofs import higher_ceilings
from orchestrator.devices.jobs import Commands, Limits, Outcome
from orchestrator.devices.lab import Visit, ready_devices, visit_all
from orchestrator.devices.memory import BestGauge
from orchestrator.schema.build import Target
from orchestrator.schema.errors import DeviceError
from orchestrator.schema.events import Listener, Notice
from orchestrator.schema.results import DeviceRecord, Request, new_run_id
from orchestrator.schema.roofline import Ceilings
from orchestrator.system.operation import once_an_operation
from orchestrator.toolchain.harness.link import HARNESS
from orchestrator.toolchain.zig import build_program
from orchestrator.workspace.inventory.load import inventory_of

SOURCES = Path(__file__).with_name("c")


@once_an_operation
def build_probes(target: Target) -> Path:
    """One executable suits every CPU of a target: it asks for the extensions when it starts."""
    sources = [SOURCES / name for name in ("main.c", "team.c", f"{target.arch}.c")]
    return build_program(sources, target, flags=["-pthread", f"-I{HARNESS}"])


Measured = tuple[Ceilings, ...]


def calibrate(
    request: Request, listen: Listener, *, anew: bool = True
) -> tuple[dict[str, Measured], dict[str, str]]:
    """Ceilings and failures, by device. They are measured anew, for one core and for all.

    Otherwise one core's will do: remembered ones, or for an emulated device its profile's.
    """
    found: dict[str, Measured] = {}

    def attend(visit: Visit) -> None:
        record = visit.record
        if not anew and (known := ceilings_at_hand(record)):
            found[record.name] = (known,)
        elif not record.emulated:
            if anew:
                BestGauge(record.name, record.facts, visit.device.launcher).forget()
            keep = partial(found.__setitem__, record.name)
            visit.conduct([calibration(record, keep, listen, all_cores=anew)])
        elif anew:
            listen(Notice(f"{record.name}: skipped: an emulator's ceilings mean nothing."))

    devices, _ = ready_devices(inventory_of(request), listen)
    run_id, limits = new_run_id(datetime.now(UTC)), Limits.from_timeout(request.timeout_s)
    failures = visit_all(devices, attend, run_id, limits, listen)
    return (
        {device.name: found[device.name] for device in devices if device.name in found},
        {name: failure.message or "" for name, failure in failures.items()},
    )


def ceilings_at_hand(record: DeviceRecord) -> Ceilings | None:
    if record.emulated:
        return record.ceilings
    known = remembered(record.name, record.facts)
    return known[0] if known else None


def calibration(
    record: DeviceRecord,
    deliver: Callable[[Measured], None],
    listen: Listener,
    *,
    all_cores: bool = False,
    at_least: Ceilings | None = None,
    on_failure: Callable[[DeviceError], None] | None = None,
) -> Commands:
    """`at_least` are one core's from before. Without `on_failure`, a failure fails the device."""

    def receive(outcomes: list[Outcome]) -> None:
        try:
            if failed := next((outcome for outcome in outcomes if outcome.status != "ok"), None):
                raise DeviceError(f"the ceiling probes failed: {failed.message}")
            one, *more = ceilings_from([each.message or "" for each in outcomes], record.facts)
        except DeviceError as error:
            if on_failure is None:
                raise
            on_failure(error)
        else:
            measured = (higher_ceilings(one, at_least or one), *more)
            _remember_if_undisturbed(record, measured, outcomes, listen)
            deliver(measured)

    commands = probe_commands(record.facts, all_cores=all_cores)
    return Commands("measuring its ceilings", build_probes(record.target), commands, receive)


def _remember_if_undisturbed(
    record: DeviceRecord, measured: Measured, outcomes: Sequence[Outcome], listen: Listener
) -> None:
    """Later runs use one core's alone. Quick ones are rough anyway, and always remembered."""
    one, *more = map(_disturbances, outcomes)
    is_kept = not one or calibration_is_quick()
    if is_kept:
        remember(record.name, record.facts, measured)
    if states := one or next(iter(more), ()):
        advice = (
            "Run orch calibrate when that is over."
            if is_kept
            else "They are not remembered for later runs."
        )
        which = "its ceilings" if one else "the ceilings of all its cores"
        cause = f"{' and '.join(states)} while measuring {which}"
        listen(Notice(f"{record.name}: {cause}, so they may be too low. {advice}"))


def _disturbances(outcome: Outcome) -> tuple[str, ...]:
    is_shared = not calibration_is_quick() and shared_its_cores(outcome.message or "")
    return (*outcome.warnings, *(["busy with other work"] if is_shared else []))

"""Measures devices' ceilings, and remembers them."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path

from orchestrator.ceilings.answers import ceilings_from, probe_commands
from orchestrator.ceilings.memory import remember, remembered
from orchestrator.ceilings.probes import build_probes
from orchestrator.devices.jobs import Commands, Limits, Outcome
from orchestrator.devices.lab import Prepare, ready_devices, visit_all
from orchestrator.schema.errors import DeviceError
from orchestrator.schema.events import Listener, Notice
from orchestrator.schema.results import DeviceRecord, new_run_id
from orchestrator.schema.roofline import Ceilings
from orchestrator.workspace.inventory.load import load_inventory

Measured = tuple[Ceilings, ...]


def calibrate(
    hosts: Path | None, only: Sequence[str], timeout_s: float | None, listen: Listener
) -> tuple[dict[str, Measured], dict[str, str]]:
    """Measures anew, for one core and for all. Returns ceilings and failures, by device."""
    found: dict[str, Measured] = {}

    def prepare(record: DeviceRecord) -> list[Commands]:
        if record.emulated:
            listen(Notice(f"{record.name}: skipped: an emulator's ceilings mean nothing."))
            return []
        return [calibration(record, lambda new: found.update({record.name: new}), all_cores=True)]

    names, failures = _visit(hosts, only, timeout_s, prepare, listen)
    return {name: found[name] for name in names if name in found}, failures


def known_ceilings(
    hosts: Path | None, only: Sequence[str], timeout_s: float | None, listen: Listener
) -> tuple[dict[str, Ceilings], dict[str, str]]:
    """For one core: remembered, else measured now; for an emulated device, its profile's."""
    found: dict[str, Ceilings] = {}

    def prepare(record: DeviceRecord) -> list[Commands]:
        if ceilings := ceilings_at_hand(record):
            found[record.name] = ceilings
        if ceilings or record.emulated:
            return []
        return [calibration(record, lambda measured: found.update({record.name: measured[0]}))]

    names, failures = _visit(hosts, only, timeout_s, prepare, listen)
    return {name: found[name] for name in names if name in found}, failures


def ceilings_at_hand(record: DeviceRecord) -> Ceilings | None:
    if record.emulated:
        return record.ceilings
    known = remembered(record.name, record.facts)
    return known[0] if known else None


def calibration(
    record: DeviceRecord,
    deliver: Callable[[Measured], None],
    *,
    all_cores: bool = False,
    on_failure: Callable[[DeviceError], None] | None = None,
) -> Commands:
    """Without `on_failure`, a failed calibration fails the device."""

    def receive(outcomes: list[Outcome]) -> None:
        try:
            if failed := next((outcome for outcome in outcomes if outcome.status != "ok"), None):
                raise DeviceError(f"the ceiling probes failed: {failed.message}")
            measured = ceilings_from([outcome.message or "" for outcome in outcomes], record.facts)
        except DeviceError as error:
            if on_failure is None:
                raise
            on_failure(error)
        else:
            remember(record.name, record.facts, measured)
            deliver(measured)

    commands = probe_commands(record.facts, all_cores=all_cores)
    return Commands("measuring its ceilings", build_probes(record.target), commands, receive)


def _visit(
    hosts: Path | None,
    only: Sequence[str],
    timeout_s: float | None,
    prepare: Prepare,
    listen: Listener,
) -> tuple[list[str], dict[str, str]]:
    devices, _ = ready_devices(load_inventory(hosts, only), listen)
    run_id, limits = new_run_id(datetime.now(UTC)), Limits.from_timeout(timeout_s)
    failures = visit_all(devices, prepare, run_id, limits, listen)
    return [device.name for device in devices], {n: f.message for n, f in failures.items()}

"""Looks a device over without measuring: no upload, no lock, no change of governor."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from orchestrator.devices.energy.meters import Meter
from orchestrator.devices.health import HEALTH_SCRIPT, parse_health, parse_readings
from orchestrator.devices.session import Session
from orchestrator.schema.errors import DeviceError
from orchestrator.schema.inventory import Device, DeviceFacts
from orchestrator.schema.results import Health

_CHECKS = Path(__file__).with_name("doctor.sh")


@dataclass(frozen=True)
class Examination:
    facts: DeviceFacts
    workdir: str
    lock: str
    health: Health
    readings: dict[str, str]
    """All that doctor.sh and health.sh printed."""
    meters: tuple[Meter, ...]


def examine(device: Device, session: Session) -> Examination:
    def run(settings: str, file: Path) -> str:
        return session.run(f"{settings}\n{file.read_text()}").stdout.decode(errors="replace")

    found = session.probe()
    usual = (*found.facts.like_cores, 0)[0]
    core = usual if isinstance(device.pin, bool | str) else device.pin
    given = {
        "workdir": found.workdir,
        "lock": found.lock,
        "launcher": found.expanded(device.launcher[0]) if device.launcher else "",
        "core": str(core),
        "governor": device.governor or "",
    }
    settings = " ".join(f"{name}={shlex.quote(value)}" for name, value in given.items())
    health = run(f"set -- {core}", HEALTH_SCRIPT)
    readings = parse_readings(f"{health}\n{run(settings, _CHECKS)}")
    if "complete" not in readings:
        raise DeviceError("The checks on it ended early. The device needs a POSIX /bin/sh.")
    return Examination(
        found.facts, found.workdir, found.lock, parse_health(health), readings, found.meters
    )

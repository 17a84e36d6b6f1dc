"""Looks a device over without measuring: no upload, no lock, no change of governor."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from orchestrator.devices.health import parse_health, parse_readings
from orchestrator.devices.probe.ask import SCRIPTS, probe
from orchestrator.devices.session import lock_of, workdir_of
from orchestrator.devices.transport.open import transport_for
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


class Examiner:
    def __init__(self, device: Device, timeout_s: float) -> None:
        self._device, self._timeout_s = device, timeout_s
        self._transport = transport_for(device)

    def connect(self) -> None:
        self._transport.connect(self._timeout_s)

    def examine(self) -> Examination:
        device = self._device
        found = probe(self._transport, workdir_of(device), self._timeout_s)
        core = found.facts.fast_cores[-1] if isinstance(device.pin, bool) else device.pin
        launcher = device.launcher[0] if device.launcher else ""
        given = {
            "workdir": found.absolute(workdir_of(device)),
            "lock": found.absolute(lock_of(device)),
            "launcher": found.absolute(launcher) if launcher.startswith("~/") else launcher,
            "core": str(core),
            "governor": device.governor or "",
        }
        settings = " ".join(f"{name}={shlex.quote(value)}" for name, value in given.items())
        health = self._run(f"set -- {core}", SCRIPTS / "health.sh")
        readings = parse_readings(f"{health}\n{self._run(settings, _CHECKS)}")
        if "complete" not in readings:
            raise DeviceError("The checks on it ended early. The device needs a POSIX /bin/sh.")
        return Examination(
            found.facts, given["workdir"], given["lock"], parse_health(health), readings
        )

    def close(self) -> None:
        """Any thread may call it."""
        self._transport.close()

    def _run(self, settings: str, file: Path) -> str:
        script = f"{settings}\n{file.read_text()}"
        return self._transport.run(script, self._timeout_s).stdout.decode(errors="replace")

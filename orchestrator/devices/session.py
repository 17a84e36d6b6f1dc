"""One visit to one device: connect and probe, then upload what it lacks and conduct the jobs."""

import getpass
import os
import secrets
import shlex
import socket
from collections import deque
from collections.abc import Sequence
from pathlib import Path

from orchestrator.devices.conductor.conversation import Conversation
from orchestrator.devices.conductor.guards import cores_to_try
from orchestrator.devices.conductor.plan import Plan, milliseconds
from orchestrator.devices.jobs import Job, Limits
from orchestrator.devices.probe.ask import SCRIPTS, Probe, probe
from orchestrator.devices.transport.base import Completed
from orchestrator.devices.transport.open import transport_for
from orchestrator.schema.errors import DeviceError, LinkError, StoppedError
from orchestrator.schema.events import Listener, Notice, Progress
from orchestrator.schema.inventory import Device, DeviceFacts
from orchestrator.system.files import cache_dir, machine_lock

_DEFAULT_WORKDIR = "~/.cache/orch/uploads"
# Either end speaks once a second; less patience than this would mistake load for a dead link.
_LEAST_SILENCE_S = 5.0
_GOVERNOR_RAMP_MS = 200
_RECONNECTS = 2
"""In a row: each finished job renews them, or three drops in a night would end a visit."""
_STATUS_LIFELINE_SILENT = 75
_CONTROLLER = secrets.token_hex(8)
"""Names this process in a lock. A run's id would not do: `--resume` has the same."""


class Session:
    def __init__(self, device: Device, run_id: str, limits: Limits, listen: Listener) -> None:
        self._device, self._run_id, self._limits, self._listen = device, run_id, limits, listen
        self._transport = transport_for(device)
        self._closed = False
        self._reconnects = 0

    def arrive(self) -> DeviceFacts:
        self._connect()
        try:
            self._examine()
        except LinkError as lost:
            self._reconnect(lost)
        return self._probe.facts

    def conduct(self, conductor: Path, launcher: Sequence[str], jobs: Sequence[Job]) -> None:
        """Returns when this batch has been delivered, and may be called again with another.

        After a lost link it connects again, and goes on from the job that was under way.
        """
        pending = deque(jobs)
        while True:
            before = len(pending)
            try:
                return self._attempt(conductor, launcher, pending)
            except LinkError as lost:
                if not pending:
                    return None
                if len(pending) < before:
                    self._reconnects = 0
                self._reconnect(lost)

    def release(self) -> None:
        """Gives the device's lock back and keeps the connection. No lock outlasts a batch."""

    def close(self) -> None:
        """Any thread may call it, to end a visit that is under way."""
        self._closed = True
        self._transport.close()

    def _connect(self) -> None:
        self._listen(Progress(self._device.name, "connecting"))
        self._transport.connect(self._limits.timeout_s)

    def _examine(self) -> None:
        workdir = workdir_of(self._device)
        self._probe: Probe = probe(self._transport, workdir, self._limits.timeout_s)

    def _reconnect(self, lost: LinkError) -> None:
        failure = lost
        while self._reconnects < _RECONNECTS:
            self._reconnects += 1
            count = f"{self._reconnects} of {_RECONNECTS}"
            self._listen(Notice(f"{self._device.name}: {lost} Connecting again ({count})."))
            self._transport.close()
            self._transport = transport_for(self._device)
            if self._closed:
                raise StoppedError("interrupted")
            try:
                self._connect()
                return self._examine()
            except LinkError as again:
                failure = LinkError(f"{lost} Connecting again failed too: {again}")
        raise failure from None

    def _attempt(self, conductor: Path, launcher: Sequence[str], pending: deque[Job]) -> None:
        plan = Plan(secrets.token_hex(8), self._limits)
        for job in pending:
            plan.add(job)
        workdir = self._probe.absolute(workdir_of(self._device))
        script = self._script(plan, workdir, conductor, launcher)
        held = self._probe.held
        missing = {n: path for n, path in plan.files.items() if held.get(n) != path.stat().st_size}
        if missing:
            files = "1 file" if len(missing) == 1 else f"{len(missing)} files"
            self._listen(Progress(self._device.name, f"uploading {files}"))
            self._transport.upload(missing, workdir, self._limits.timeout_s)
        conversation = Conversation(self._device, self._probe.facts, plan, pending, self._listen)
        ending = self._transport.stream(script, conversation.hear, self._silence_s)
        if pending and ending.status == _STATUS_LIFELINE_SILENT:
            raise LinkError(
                f"The device heard nothing from this machine for {self._silence_s:g} s, and "
                "stopped. Check the network, and that this machine does not sleep."
            )
        if pending:
            raise DeviceError(_ended_early(ending, workdir, conversation.has_started))

    @property
    def _silence_s(self) -> float:
        return max(self._limits.timeout_s, _LEAST_SILENCE_S)

    def _script(self, plan: Plan, workdir: str, conductor: Path, launcher: Sequence[str]) -> str:
        device, facts = self._device, self._probe.facts
        scales_clock = facts.os == "macos" or facts.governor not in (None, "performance")
        settings = {
            "controller": _CONTROLLER,
            "token": plan.token,
            "holder": f"{_user()} on {socket.gethostname()}, run {self._run_id}",
            "lock": self._probe.absolute(lock_of(device)),
            "build_lock": _build_lock(device),
            "cores": ",".join(map(str, cores_to_try(device, facts))),
            "governor": device.governor or "",
            "governor_script": plan.include(SCRIPTS / "governor.sh") if device.governor else "",
            "health_script": plan.include(SCRIPTS / "health.sh"),
            "max_temp_mc": round((device.max_temp_c or 0) * 1000),
            "wait_ms": milliseconds(self._limits.wait_s),
            "lifeline_ms": milliseconds(self._silence_s),
            "warmup_ms": _GOVERNOR_RAMP_MS if scales_clock else 0,
        }
        launcher = [self._probe.absolute(w) if w.startswith("~/") else w for w in launcher]
        words = [*(f"{key}={value}" for key, value in settings.items()), "--", *launcher]
        return "\n".join(
            [
                f"workdir={shlex.quote(workdir)} conductor={plan.include(conductor)}",
                f"used='{' '.join(plan.files)}'",
                f"set -- {shlex.join(words)}",
                "exec 3<<'PLAN'",
                *plan.lines,
                "PLAN",
                (SCRIPTS / "visit.sh").read_text(),
            ]
        )


def workdir_of(device: Device) -> str:
    default = _DEFAULT_WORKDIR if device.transport == "ssh" else str(cache_dir() / "uploads")
    return device.workdir or os.environ.get("ORCH_WORKDIR") or default


def lock_of(device: Device) -> str:
    return device.lock or machine_lock()


def _build_lock(device: Device) -> str:
    """Compilers know only the machine's lock, so a local device with its own takes both."""
    return str(Path(machine_lock()).resolve()) if device.transport == "local" else ""


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return f"user {os.getuid()}"


def _ended_early(ending: Completed, workdir: str, has_started: bool) -> str:
    said = ending.stderr.decode(errors="replace").strip()[-300:]
    cause = f"status {ending.status}" + (f": {said}" if said else "")
    if has_started:
        return f"orch's process on the device ended early ({cause}). Something there killed it."
    return (
        f"orch's program did not start in {workdir} ({cause}). If that folder is mounted noexec or "
        "full, set `workdir`; `orch doctor` tells."
    )

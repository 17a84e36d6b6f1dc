"""`orch doctor` on one device: whether a run can take place there."""

import sys
from collections.abc import Iterator, Sequence

from orchestrator.devices.conductor.guards import cores_to_try
from orchestrator.devices.energy.meters import chosen_meter
from orchestrator.devices.targets import identify, native_target
from orchestrator.display import units
from orchestrator.doctor.examine import Examination
from orchestrator.doctor.findings import Finding
from orchestrator.doctor.health import check_health
from orchestrator.schema.errors import DeviceError, OrchError
from orchestrator.schema.events import Notice, Progress
from orchestrator.schema.inventory import Device, DeviceFacts
from orchestrator.schema.results import DeviceRecord
from orchestrator.toolchain import emulator
from orchestrator.toolchain.conda import prefixes as conda
from orchestrator.toolchain.cpus import settle_cpu
from orchestrator.toolchain.llvm import Llvm

# One variant of a small kernel, with the conductor and the ceiling probes, needs about this much.
_FULL_BYTES = 256 << 10
_LOW_BYTES = 100 << 20


def check_device(device: Device, seen: Examination, llvms: Sequence[Llvm]) -> Iterator[Finding]:
    system = _system(seen.facts)
    yield system
    record = None
    if system.state == "ok":
        record, profile = _profile(device, seen.facts, llvms)
        yield profile
    if record and device.transport == "qemu":
        yield _qemu(device, record)
    if device.launcher:
        yield _launcher(device, seen)
    yield _work_folder(seen)
    yield _lock(seen)
    if not isinstance(device.pin, bool):
        yield _pin(device, seen.facts)
    # An emulator's times are not judged, so neither is the machine under it.
    if not (record and record.emulated):
        yield from check_health(device, seen)
        yield from _energy(device, seen)


def _system(facts: DeviceFacts) -> Finding:
    try:
        native_target(facts)
    except DeviceError as error:
        return Finding.from_message("system", "problem", error)
    libc = " ".join(filter(None, (facts.libc, facts.libc_version)))
    parts = (
        facts.model,
        f"{facts.cpu_name} ({len(facts.fast_cores)} fast of {facts.cores} cores)",
        f"{'Darwin' if facts.os == 'macos' else 'Linux'} {facts.os_release}",
        facts.android and f"Android {facts.android}",
        libc,
    )
    return Finding("system", "ok", ", ".join(filter(None, parts)))


def _profile(
    device: Device, facts: DeviceFacts, llvms: Sequence[Llvm]
) -> tuple[DeviceRecord | None, Finding]:
    events: list[Progress | Notice] = []
    try:
        record = identify(device, facts, events.append)
        target = settle_cpu(record.target, llvms) if llvms else record.target
    except OrchError as error:
        return None, Finding.from_message("profile", "problem", error)
    if mismatch := next((event.text for event in events if isinstance(event, Notice)), None):
        message = mismatch.removeprefix(f"{device.label}: ")
        return record, Finding.from_message("profile", "warning", message)
    if target.libc == "glibc" and facts.libc != "glibc" and not record.emulated:
        fact = "The inventory asks for glibc, which the device does not have."
        return record, Finding("profile", "problem", fact, "Remove `libc`.")
    name = record.profile or ("None" if record.emulated else "None; its ceilings are measured")
    kind = ", emulated" if record.emulated else ""
    note = f". {target.note}" if target.note else ""
    return record, Finding("profile", "ok", f"{name}{kind}; -mcpu={target.cpus[0]}{note}")


def _qemu(device: Device, record: DeviceRecord) -> Finding:
    if sys.platform != "linux" or (record.target.os, record.target.arch) != ("linux", "aarch64"):
        fact = "qemu runs only AArch64 Linux programs, and only on a Linux controller."
        fix = "Use a real device, or a profile such as raspberry-pi-5."
        return Finding("emulator", "skipped" if device.optional else "problem", fact, fix)
    prefix = conda.prefix_of("qemu", emulator.PACKAGES)
    if prefix.is_dir():
        return Finding("emulator", "ok", f"qemu in {prefix}")
    fact = "qemu is not downloaded yet. The first run will try conda-forge."
    return Finding("emulator", "unknown", fact)


def _launcher(device: Device, seen: Examination) -> Finding:
    program = device.launcher[0]
    if "no_launcher" not in seen.readings:
        return Finding("launcher", "ok", program)
    fix = "Install it, or give its full path: an ssh command's PATH is shorter than a login's."
    return Finding("launcher", "problem", f"There is no program '{program}' on the device.", fix)


def _work_folder(seen: Examination) -> Finding:
    check, folder, readings = "work folder", seen.workdir, seen.readings
    error, free_kib = readings.get("workdir_error"), readings.get("free_kib", "")
    free_bytes = 1024 * int(free_kib) if free_kib.isdecimal() else None
    make_room = "Free some space, or set `workdir` to a folder on another disk."
    is_full = free_bytes is not None and free_bytes < _FULL_BYTES
    if is_full or any(words in (error or "") for words in ("No space", "uota exceeded")):
        return Finding(check, "problem", f"The disk that holds {folder} is full.", make_room)
    if error is not None:
        fix = "Set `workdir` to a folder you may write to."
        return Finding(check, "problem", f"Cannot write to {folder}: {error}.", fix)
    if "noexec" in readings:
        fact = f"Programs in {folder} cannot be run, as on a noexec mount."
        return Finding(check, "problem", fact, "Set `workdir` to a folder on another mount.")
    if "no_tar" in readings:
        return Finding(check, "problem", "There is no tar to unpack uploads.", "Install tar.")
    if free_bytes is None:
        return Finding(check, "unknown", f"{folder} is usable, but df did not give its free space.")
    fact = f"{folder}, {units.size(free_bytes)} free"
    if free_bytes < _LOW_BYTES:
        return Finding(check, "warning", fact, make_room)
    return Finding(check, "ok", fact)


def _lock(seen: Examination) -> Finding:
    if error := seen.readings.get("lock_error"):
        fix = "Set `lock` to a plain file that every user of the device can read."
        return Finding("lock", "problem", f"{seen.lock} cannot be the lock: {error}.", fix)
    if holder := seen.readings.get("lock_holder"):
        fix = "A run waits for it, then gives `busy`. Try later, or wait longer with --timeout."
        return Finding("lock", "warning", f"{seen.lock} is held by {holder}.", fix)
    return Finding("lock", "ok", f"No run holds {seen.lock}.")


def _pin(device: Device, facts: DeviceFacts) -> Finding:
    try:
        cores = cores_to_try(device, facts)
    except DeviceError as error:
        return Finding.from_message("pin", "problem", error)
    if not cores:
        return Finding("pin", "warning", "macOS cannot tie a process to a core.", "Remove `pin`.")
    if isinstance(device.pin, str):
        numbers = ", ".join(map(str, sorted(cores)))
        return Finding("pin", "ok", f"The {device.pin} cores are {numbers}: {facts.cpu_name}.")
    if device.pin in facts.fast_cores:
        return Finding("pin", "ok", f"Core {device.pin} is a fast one.")
    fact = f"Core {device.pin} is a slow one, or not one that this login may use."
    fast = ", ".join(map(str, facts.fast_cores))
    return Finding("pin", "warning", fact, f"Remove `pin`, or choose from {fast}.")


def _energy(device: Device, seen: Examination) -> Iterator[Finding]:
    try:
        meter = chosen_meter(device, seen.meters)
    except DeviceError as error:
        yield Finding.from_message("energy", "problem", error)
        return
    others = ", ".join(each.name for each in seen.meters if each.sources and each is not meter)
    choice = f" `meter` can name: {others}." if others else ""
    if meter:
        yield Finding("energy", "ok", f"From {meter.description}.{choice}")
    elif not device.meter:
        yield Finding("energy", "ok", "Not measured: the inventory says `meter: false`.")
    elif barred := next((each for each in seen.meters if each.is_default), None):
        fix = "Have root make its files in /sys/class readable."
        yield Finding("energy", "unknown", f"This login may not read {barred.name}.{choice}", fix)
    else:
        yield Finding("energy", "ok", f"Not measured: no meter is known to cover the CPU.{choice}")

"""`orch doctor` on one device: whether its numbers could be trusted right now."""

from collections.abc import Iterator

from orchestrator.devices.conductor.guards import VCGENCMD_FIX
from orchestrator.doctor.examine import Examination
from orchestrator.doctor.findings import Finding
from orchestrator.schema.inventory import Device
from orchestrator.schema.results import Health

# A Raspberry Pi throttles from 80 °C, and a run heats it.
_HOT_C = 75
_UNDERVOLTAGE, _THROTTLING = 0b0001, 0b1110
_SINCE_BOOT = 16
_LOW_BATTERY_PERCENT = 20
_COOL_IT = "Improve the cooling. With `max_temp_c` in the inventory, runs wait for it to cool."
_POWER_IT = "Use a stronger supply and a short cable; a Pi 5 wants 5 V at 5 A."


def check_health(device: Device, seen: Examination) -> Iterator[Finding]:
    yield _load(seen)
    if seen.facts.os == "macos":
        yield _thermal_pressure(seen.health)
        yield from _mac_power(seen.health)
        return
    yield _governor(device, seen)
    yield _temperature(device, seen)
    if seen.facts.android:
        yield from _phone(seen)
        return
    if seen.facts.is_raspberry_pi or seen.health.throttle_flags is not None:
        yield _firmware_throttling(seen.health)
    yield _supply(seen)


def _load(seen: Examination) -> Finding:
    load, cores = seen.health.load, seen.facts.cores
    if load is None:
        return Finding("load", "unknown", "The device does not say.")
    fact = f"{load:.2f} on {cores} cores"
    if load > cores / 2:
        return Finding("load", "warning", fact, "Find the other work with top, and stop it.")
    return Finding("load", "ok", fact)


def _governor(device: Device, seen: Examination) -> Finding:
    now, wanted = seen.health.governor, device.governor
    if now is None:
        fact = "There is no cpufreq, as in a virtual machine, so the clock cannot be seen or set."
        return Finding("governor", "unknown", fact, "Remove `governor`." if wanted else None)
    if not wanted or wanted == now:
        if wanted or now == "performance":
            return Finding("governor", "ok", now)
        fix = "Add `governor: performance` to the device. orch puts the old one back after a run."
        return Finding("governor", "warning", f"With {now}, the clock can change in a run.", fix)
    offered = seen.readings.get("governors", wanted).split()
    if wanted not in offered:
        fix = f"Choose from: {', '.join(offered)}."
        return Finding("governor", "warning", f"The device has no governor '{wanted}'.", fix)
    if "governor_locked" in seen.readings:
        fact = f"It is {now}, and this user may not change it to {wanted}."
        return Finding("governor", "warning", fact, "Allow `sudo tee` with no password.")
    return Finding("governor", "ok", f"{now}, and {wanted} during a run")


def _temperature(device: Device, seen: Examination) -> Finding:
    temp_c, limit_c = seen.health.temp_c, device.max_temp_c
    if temp_c is None:
        fix = None if limit_c is None else "Remove `max_temp_c`, which does nothing here."
        return Finding("temperature", "unknown", "The device has no thermal zone.", fix)
    fact = f"{temp_c:.0f} °C"
    if limit_c is not None and temp_c >= limit_c:
        fact += f", not below max_temp_c ({limit_c:g}), so a run would wait."
        return Finding("temperature", "warning", fact, "Improve the cooling, or raise the limit.")
    if seen.readings.get("spoiled") == "throttled":
        return Finding("temperature", "warning", f"{fact}, and the clock is held down.", _COOL_IT)
    if temp_c >= _HOT_C:
        return Finding("temperature", "warning", f"{fact}, before any work.", _COOL_IT)
    return Finding("temperature", "ok", fact)


def _firmware_throttling(health: Health) -> Finding:
    flags = health.throttle_flags
    if flags is None:
        return Finding("throttling", "unknown", "vcgencmd gave no answer.", VCGENCMD_FIX)
    if when := _when(flags, _THROTTLING):
        fix = _POWER_IT if _when(flags, _UNDERVOLTAGE) else _COOL_IT
        return Finding("throttling", "warning", f"Throttled {when} ({flags:#x}).", fix)
    return Finding("throttling", "ok", "None since boot.")


def _supply(seen: Examination) -> Finding:
    flags, alarm = seen.health.throttle_flags, seen.readings.get("undervoltage")
    if when := "now" if alarm == "1" else _when(flags or 0, _UNDERVOLTAGE):
        return Finding("power", "warning", f"Undervoltage {when}.", _POWER_IT)
    if flags is None and alarm is None:
        return Finding("power", "unknown", "The device does not report on its supply.")
    return Finding("power", "ok", f"No undervoltage {'now' if flags is None else 'since boot'}.")


def _when(flags: int, bits: int) -> str | None:
    if flags & bits:
        return "now"
    return "at some time since boot" if flags >> _SINCE_BOOT & bits else None


def _thermal_pressure(health: Health) -> Finding:
    if (level := health.thermal_pressure) is None:
        return Finding("temperature", "unknown", "notifyutil gave no thermal pressure level.")
    if level:
        return Finding("temperature", "warning", f"Thermal pressure {level} of 4.", "Let it cool.")
    return Finding("temperature", "ok", "No thermal pressure.")


def _phone(seen: Examination) -> Iterator[Finding]:
    health = seen.health
    if (status := health.thermal_pressure) is None:
        yield Finding("throttling", "unknown", "dumpsys thermalservice gave no status.")
    elif status:
        yield Finding("throttling", "warning", f"Thermal status {status} of 6.", "Let it cool.")
    else:
        yield Finding("throttling", "ok", "Thermal status 0: none.")
    tenths = seen.readings.get("battery_temp_dc", "")
    heat = f", {int(tenths) / 10:.0f} °C" if tenths.isdecimal() else ""
    fact = f"{health.battery_percent}%{heat}, {'unplugged' if health.on_battery else 'plugged in'}"
    if health.battery_percent is None:
        yield Finding("battery", "unknown", "dumpsys battery gave no level.")
    elif health.battery_percent < _LOW_BATTERY_PERCENT:
        yield Finding("battery", "warning", fact, "Charge it: a low battery limits the clock.")
    else:
        yield Finding("battery", "ok", fact)
    if health.low_power_mode:
        fact, fix = "Battery Saver is on, and lowers the clock.", "Switch it off in Settings."
        yield Finding("power mode", "warning", fact, fix)


def _mac_power(health: Health) -> Iterator[Finding]:
    if health.on_battery is None:
        yield Finding("power", "unknown", "pmset did not name the power source.")
    elif health.on_battery:
        fact = "On battery, which may limit the clock, and lets it fall asleep after a dark wake."
        yield Finding("power", "warning", fact, "Plug it in.")
    else:
        yield Finding("power", "ok", "On mains power.")
    if health.low_power_mode is None:
        yield Finding("power mode", "unknown", "pmset did not mention Low Power Mode.")
    elif health.low_power_mode:
        fix = "Switch it off in System Settings, under Battery."
        yield Finding("power mode", "warning", "Low Power Mode is on, and lowers the clock.", fix)
    else:
        yield Finding("power mode", "ok", "Low Power Mode is off.")

"""Reads what scripts/health.sh printed."""

from collections.abc import Iterable
from math import isfinite
from pathlib import Path

from orchestrator.schema.inventory import DeviceFacts
from orchestrator.schema.results import Health

HEALTH_SCRIPT = Path(__file__).parent / "scripts/health.sh"
_THROTTLED_NOW = 0xF


def parse_readings(text: str) -> dict[str, str]:
    return dict(line.split("=", 1) for line in text.splitlines() if "=" in line)


def parse_health(text: str) -> Health:
    readings = parse_readings(text)

    def number(key: str, scale: float = 1) -> float | None:
        try:
            value = float(readings.get(key, "").replace(",", "."))
        except ValueError:
            return None
        return value / scale if isfinite(value) else None

    def whole(key: str) -> int | None:
        value = number(key)
        return None if value is None else int(value)

    def is_one(key: str) -> bool | None:
        return readings[key] == "1" if key in readings else None

    return Health(
        temp_c=number("temp_mc", 1000),
        clock_mhz=number("clock_khz", 1000),
        load=number("load"),
        governor=readings.get("governor"),
        throttle_flags=whole("throttle_flags"),
        thermal_pressure=whole("thermal_pressure"),
        # Mode 2 is High Power.
        low_power_mode=is_one("power_mode"),
        on_battery=is_one("on_battery"),
        battery_percent=whole("battery_percent"),
    )


def is_high_load(load: float, cores: int) -> bool:
    """orch's own builds, just before, can bring the average up to the number of cores."""
    return load > cores + 0.5


def was_throttled(readings: Iterable[Health]) -> bool:
    return any((each.throttle_flags or 0) & _THROTTLED_NOW for each in readings)


def why_no_counters(facts: DeviceFacts) -> str:
    """Explains why a device's launches came back without cycles."""
    if facts.os == "macos":
        return "macOS does not give them there."
    if not facts.has_pmu:
        return "Linux finds no hardware counters there, as in most virtual machines."
    if (facts.perf_event_paranoid or 0) > 2:
        return (
            f"kernel.perf_event_paranoid is {facts.perf_event_paranoid} there. To allow them, run "
            "on the device: sudo sysctl kernel.perf_event_paranoid=2"
        )
    return (
        "perf_event_open does not give them there. A container may forbid it, or another program "
        "may hold the counters."
    )

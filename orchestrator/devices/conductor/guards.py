"""What the inventory asks of a device under measurement, and where the device falls short."""

from collections.abc import Iterator, Sequence

from orchestrator.devices.conductor.messages import Started
from orchestrator.devices.health import is_high_load, was_throttled
from orchestrator.schema.errors import DeviceError
from orchestrator.schema.inventory import Device, DeviceFacts
from orchestrator.schema.results import Health

VCGENCMD_FIX = "Install vcgencmd (raspi-utils), and add the user to the group `video`."


def cores_to_try(device: Device, facts: DeviceFacts) -> list[int]:
    """Lists the cores to pin to, the last fast one first: core 0 serves most interrupts."""
    if facts.os == "macos":
        return []
    if isinstance(device.pin, bool):
        return list(reversed(facts.fast_cores)) if device.pin else []
    if isinstance(device.pin, str):
        return list(facts.like_cores)
    if device.pin >= max(facts.cores, facts.fast_cores[-1] + 1):
        raise DeviceError(
            f"`pin` names core {device.pin}, but it has {facts.cores}. Choose another."
        )
    return [device.pin]


def unmet_requests(device: Device, facts: DeviceFacts, started: Started) -> Iterator[str]:
    if started.governor_problem:
        yield f"The governor '{device.governor}' was not set: {started.governor_problem}."
    wanted = cores_to_try(device, facts)
    if wanted and started.core < 0:
        yield (
            f"Not pinned: the system refused core {', '.join(map(str, wanted))}, which is offline "
            "or outside this login's cpuset. Name another with `pin`, or set `pin: false`."
        )
    elif facts.os == "macos" and not isinstance(device.pin, bool):
        yield "Not pinned: macOS cannot tie a process to a core. Remove `pin`."


def hot_start(device: Device, health: Sequence[Health]) -> Iterator[str]:
    limit_c, start_c = device.max_temp_c, health[0].temp_c if health else None
    if limit_c is not None and start_c is not None and start_c >= limit_c:
        yield (
            f"It started at {start_c:.0f} °C, not below max_temp_c ({limit_c:g}). "
            "Check the cooling, or wait longer with --timeout."
        )


def slowdowns(
    device: Device, facts: DeviceFacts, started: Started, health: Sequence[Health]
) -> tuple[str, ...]:
    """Names the states in which the device was below its best."""
    states = {
        "throttled": was_throttled(health),
        "under thermal pressure": any(each.thermal_pressure for each in health),
        "in Low Power Mode": any(each.low_power_mode for each in health),
        "under high load": any(is_high_load(each.load or 0, facts.cores) for each in health),
        "off its core": started.core < 0
        and not isinstance(device.pin, bool)
        and facts.os != "macos",
    }
    return tuple(state for state, holds in states.items() if holds)


def blind_spots(device: Device, facts: DeviceFacts, health: Sequence[Health]) -> Iterator[str]:
    """Names the guards that had no reading to go by."""
    if device.max_temp_c is not None and all(each.temp_c is None for each in health):
        yield "no temperature, so max_temp_c does nothing."
    if facts.is_raspberry_pi and all(each.throttle_flags is None for each in health):
        yield f"no throttle flags, so throttled rounds would go unnoticed. {VCGENCMD_FIX}"
    if (facts.os == "macos" or facts.android) and all(
        each.thermal_pressure is None for each in health
    ):
        yield "no thermal pressure level, so throttled rounds would go unnoticed."

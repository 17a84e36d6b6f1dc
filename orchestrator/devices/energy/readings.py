"""From a meter's readings to the power that it showed while a case ran."""

import math
import re
from collections.abc import Sequence
from itertools import pairwise
from statistics import median

from orchestrator.devices.conductor.messages import Metered
from orchestrator.devices.energy.meters import PMIC_READING, Meter
from orchestrator.schema.results import Energy

_LEAST_TIMED = 0.9
"""Of the stretch that is metered. The rest goes to restoring buffers, or starting processes."""
_SETTLING = 1 / 3
"""A meter of power lags, so this much of the stretch is left out."""
_FEWEST_READINGS = 3
_MOST_USUAL_STEPS = 100
_LEAST_BATTERY_W = 0.02
"""Some phones give milliamps where microamps are due. No running phone takes so little."""

_MOST_W = 1e5
"""ACPI's word for "unknown" reads as 4 MW."""

Reading = tuple[int, list[str]]
"""Its time, and a line for each source."""


class NoEnergyError(Exception):
    """The readings do not show it."""


def energy_of(meter: Meter, event: Metered) -> Energy:
    span_ns = event.end_ns - event.start_ns
    if not (event.calls and event.timed_ns):
        raise NoEnergyError("they failed or timed out while they ran on for the meter.")
    if event.spoiled:
        raise NoEnergyError(
            f"while they ran on for the meter, the device reported: {event.spoiled}."
        )
    if event.timed_ns < _LEAST_TIMED * span_ns:
        raise NoEnergyError(
            "restoring their `inout` buffers or starting their processes took over "
            f"{1 - _LEAST_TIMED:.0%} of the time, and would be metered too."
        )
    parts = re.split(r"^@(\d+)\n", event.readings, flags=re.M)
    readings = [
        (int(ns), text.splitlines()) for ns, text in zip(parts[1::2], parts[2::2], strict=True)
    ]
    is_counter = meter.kind == "microjoules"
    first_ns = event.start_ns + (0 if is_counter else _SETTLING * span_ns)
    inside = [each for each in readings if first_ns <= each[0] <= event.end_ns]
    if len(inside) < _FEWEST_READINGS:
        raise NoEnergyError(f"the meter {meter.name} gave too few readings.")
    try:
        watts = [_counted(meter, inside)] if is_counter else [_watts(meter, r) for _, r in inside]
    except (ValueError, KeyError):
        raise NoEnergyError(f"the meter {meter.name} could not always be read.") from None
    if not all(0 < each < _MOST_W for each in watts):
        raise NoEnergyError(f"the meter {meter.name} showed no power, or an impossible one.")
    if meter.kind == "battery" and len({*watts}) == 1:
        raise NoEnergyError("the battery's gauge did not move meanwhile, so its reading is old.")
    return Energy(calls=event.calls, timed_ns=event.timed_ns, watts=tuple(watts))


def _counted(meter: Meter, readings: Sequence[Reading]) -> float:
    """Returns the watts that counters show, each from its first step to its last."""
    watts = 0.0
    columns = zip(*(map(int, lines) for _, lines in readings), strict=True)
    for counts, limit in zip(columns, meter.ranges, strict=True):
        steps = [
            (ns, after - before if after > before else after - before + (limit or 0))
            for (ns, _), (before, after) in zip(readings[1:], pairwise(counts), strict=True)
            if after != before
        ]
        if len(steps) < _FEWEST_READINGS:
            raise NoEnergyError(f"the counter of {meter.name} moved too seldom.")
        # A counter that is reset looks like one that wraps after a huge step.
        usual = median(uj for _, uj in steps)
        if not all(0 < uj < _MOST_USUAL_STEPS * usual for _, uj in steps):
            raise NoEnergyError(f"the counter of {meter.name} went back, or jumped.")
        watts += 1e3 * sum(uj for _, uj in steps[1:]) / (steps[-1][0] - steps[0][0])
    return watts


def _watts(meter: Meter, lines: list[str]) -> float:
    if meter.kind == "pmic":
        found = {(rail, unit): float(v) for rail, unit, v in PMIC_READING.findall("\n".join(lines))}
        return sum(amps * found[rail, "V"] for (rail, unit), amps in found.items() if unit == "A")
    if meter.kind == "battery":
        return _drain(dict(zip(meter.sources, lines, strict=True)))
    values = [int(line) for line, _ in zip(lines, meter.sources, strict=True)]
    if meter.kind == "microwatts":
        return sum(values) / 1e6
    return sum(mv * ma for mv, ma in zip(values[::2], values[1::2], strict=True)) / 1e6


def _drain(files: dict[str, str]) -> float:
    """Returns the watts that a battery gives. Drivers disagree on the current's sign."""
    status, *rest = files.items()
    if status[1] != "Discharging" or any(v != "0" for f, v in rest if f.endswith("/online")):
        raise NoEnergyError("a battery shows what the device takes only while it is unplugged.")
    watts = math.prod(abs(int(v)) / 1e6 for f, v in rest if not f.endswith("/online"))
    if watts < _LEAST_BATTERY_W:
        raise NoEnergyError("the battery's readings are too low to be in Linux's units.")
    return watts

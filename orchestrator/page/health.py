"""Each device's state while it was measured."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from orchestrator.display import units
from orchestrator.results import warnings
from orchestrator.schema.base import grouped
from orchestrator.schema.inventory import board_label
from orchestrator.schema.results import CaseResult, DeviceRecord


@dataclass(frozen=True)
class DeviceHealth:
    name: str
    record: DeviceRecord | None
    """None if it never answered."""
    temperature: str
    clock: str
    load: str
    governor: str
    rounds: int
    spoiled_rounds: int
    troubles: Sequence[str]


def health_of(
    results: Sequence[CaseResult], devices: Mapping[str, DeviceRecord], dropped: Sequence[str]
) -> list[DeviceHealth]:
    """Returns each board's state, those in trouble first. The `dropped` ones left their pools."""
    by_device = grouped(results, lambda result: board_label(result.case.device, result.member))
    states = [
        _health(name, devices.get(name), by_device.get(name, []), name in dropped)
        for name in dict.fromkeys([*by_device, *dropped])
    ]
    return sorted(states, key=lambda state: not state.troubles)


def _health(
    name: str, record: DeviceRecord | None, results: Sequence[CaseResult], has_dropped_out: bool
) -> DeviceHealth:
    troubles = list(dict.fromkeys(_troubles(record, results)))
    if has_dropped_out:
        troubles.insert(0, "dropped out")
    readings = [reading for result in results for reading in result.health]
    launches = [launch for result in results for launch in result.launches]
    governors = [each.governor for each in readings] or [record.facts.governor if record else None]
    return DeviceHealth(
        name=name,
        record=record,
        temperature=_range((each.temp_c for each in readings), ".0f", " °C"),
        clock=_range((each.clock_mhz for each in readings), ",.0f", " MHz"),
        load=_range((each.load for each in readings), ".1f", ""),
        governor=", ".join(dict.fromkeys(filter(None, governors))) or units.MISSING,
        rounds=len(launches),
        spoiled_rounds=sum(launch.spoiled is not None for launch in launches),
        troubles=troubles,
    )


def _troubles(record: DeviceRecord | None, results: Sequence[CaseResult]) -> Iterator[str]:
    for result in results:
        if result.status in ("unreachable", "busy"):
            yield result.status
        if record and not record.emulated:
            yield from (caution.kind for caution in warnings.health(result, record.facts.cores))
            yield from (launch.spoiled for launch in result.launches if launch.spoiled)


def _range(values: Iterable[float | None], format: str, unit: str) -> str:
    known = [value for value in values if value is not None]
    if not known:
        return units.MISSING
    return "–".join(dict.fromkeys(f"{end:{format}}" for end in (min(known), max(known)))) + unit

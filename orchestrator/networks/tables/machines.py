"""One table for each machine: a layer's counts, its predicted time and its measured one."""

from collections.abc import Iterator, Sequence

from orchestrator.display import units
from orchestrator.networks.models import Count, CountedLayer, Floor, Traffic
from orchestrator.networks.tables.fitting import Table, bound_text
from orchestrator.networks.time_models import LayerTime, Measurement, Timing
from orchestrator.networks.traffic import traffic_of
from orchestrator.schema.roofline import Machine

_HEADERS = ("Layer", "MACs", "Traffic", "MAC/B", "Bound", "Predicted", "DRAM only", "Its bound")
_RIGHT = (1, 2, 3, 5, 6)
_SPARE = ("Its bound", "Traffic", "MAC/B")


def machine_tables(count: Count, measurement: Measurement | None) -> Iterator[Table]:
    """A device that timed no layer has only its predictions here; the notes say why."""
    for machine in only_predicted(count, measurement):
        rows = _rows(count.layers, machine.name, "Total")
        yield Table(f"Predicted for one core of {machine.title}", _HEADERS, rows, _RIGHT, _SPARE)
    if measurement:
        yield from (_measured(measurement, t) for t in measurement.timings if t.total.layers)


def only_predicted(count: Count, measurement: Measurement | None) -> list[Machine]:
    timed = {t.device for t in measurement.timings if t.total.layers} if measurement else set()
    return [machine for machine in count.machines if machine.name not in timed]


def _measured(measurement: Measurement, timing: Timing) -> Table:
    total, layers = timing.total, len(timing.times)
    partial = f" ({total.layers} of {layers})" if total.layers < layers else ""
    times = [
        *map(_time, timing.times),
        [units.duration(total.sum_ns) + partial, units.percent(total.efficiency)],
    ]
    counts = _rows(measurement.layers, timing.device, "Sum, each measured alone")
    how = "Emulated" if timing.emulated else "Measured"
    return Table(
        f"Predicted and {how.lower()} on one core of {timing.label}",
        (*_HEADERS, how, "Of roof"),
        [left + right for left, right in zip(counts, times, strict=True)],
        (*_RIGHT, len(_HEADERS), len(_HEADERS) + 1),
        _SPARE,
    )


def _rows(layers: Sequence[CountedLayer], machine: str, last: str) -> list[list[str]]:
    known = [row for row in layers if row.layer.kind != "unknown"]
    floors = [row.floors[machine] for row in layers if machine in row.floors]
    rows = [
        [
            row.layer.name,
            *_counts(None if row.layer.kind == "unknown" else row.traffic),
            *_floor(row.floors.get(machine)),
        ]
        for row in layers
    ]
    aware = sum(floor.cache_aware.predicted_ns for floor in floors)
    dram = sum(floor.dram_only.predicted_ns for floor in floors)
    sums = [units.duration(ns if floors else None) for ns in (aware, dram)]
    return [*rows, [last, *_counts(traffic_of([row.layer for row in known])), "", *sums, ""]]


def _counts(traffic: Traffic | None) -> list[str]:
    if traffic is None:
        return [units.MISSING] * 3
    return [units.count(traffic.macs), units.size(traffic.bytes), units.number(traffic.intensity)]


def _floor(floor: Floor | None) -> list[str]:
    if floor is None:
        return [units.MISSING] * 4
    aware, dram = floor.cache_aware, floor.dram_only
    times = map(units.duration, (aware.predicted_ns, dram.predicted_ns))
    return [bound_text(aware), *times, dram.bound]


def _time(time: LayerTime | None) -> list[str]:
    if time is None:
        return ["no kernel", units.MISSING]
    row = time.row
    if row.status != "ok":
        return [row.status.replace("_", " "), units.MISSING]
    margin = "" if row.emulated else f" {units.margin(row.median_ns, row.low_ns, row.high_ns):>5}"
    return [units.duration(row.median_ns) + margin, units.percent(time.efficiency)]

"""A counted network as text: its layers, their predicted times, and a summary by kind."""

import re
from collections.abc import Iterator, Mapping, Sequence

from orchestrator.report import tables, units
from orchestrator.report.network_data import count_csv, count_json
from orchestrator.report.network_notes import notes_of, title_of
from orchestrator.report.network_table import Table, abreast, bound_text
from orchestrator.report.network_times import measured_notes, measured_tables
from orchestrator.schema.network import Count, Floor, Subtotal, SummedFloor, Traffic
from orchestrator.schema.network_times import Measurement
from orchestrator.schema.roofline import Machine

_TRAFFIC_HEADERS = ("MACs", "Weights", "Input", "Output", "Traffic", "Reuse", "MAC/B")
_NARROWEST_NAME = 16


def render_count(
    count: Count,
    format: str,
    failures: Mapping[str, str] | None = None,
    measurement: Measurement | None = None,
) -> str:
    if format == "json":
        return count_json(count, failures or {}, measurement)
    if format == "csv":
        return count_csv(count, measurement)
    shown, notes = [*tables_of(count)], [*notes_of(count)]
    if measurement:
        shown += measured_tables(measurement)
        notes += measured_notes(measurement)
    parts = []
    for table in shown:
        rows = _fitted(table) if format == "table" else table.rows
        parts.append(tables.render_heading(table.title, format))
        parts.append(tables.render_table(table.headers, rows, format, table.right))
    return "\n\n".join([*parts, tables.render_notes(notes, format)])


def tables_of(count: Count) -> Iterator[Table]:
    """From detail to summary, so that the totals are what stays on the screen."""
    yield _layer_traffic(count)
    yield from (_layer_times(count, machines) for machines in abreast(count.machines))
    yield _kind_traffic(count)
    if count.machines:
        yield _kind_times(count)


def _layer_traffic(count: Count) -> Table:
    rows = [(row.layer.name, row.layer.kind, *_traffic(row.traffic)) for row in count.layers]
    rows.append(("Total", "", *_traffic(count.total.traffic)))
    return Table(title_of(count), ("Layer", "Kind", *_TRAFFIC_HEADERS), rows, range(2, 9))


def _layer_times(count: Count, machines: Sequence[Machine]) -> Table:
    headers = ["Layer"]
    rows = [[row.layer.name] for row in count.layers]
    total = ["Total"]
    for machine in machines:
        headers += ["Bound" if len(machines) == 1 else machine.name, "Predicted", "DRAM only"]
        for cells, row in zip(rows, count.layers, strict=True):
            cells += _floor(row.floors[machine.name])
        total += ["", *_summed(count.total.floors[machine.name])]
    if len(machines) == 1:
        headers.append("Bound, DRAM only")
        for cells, row in zip(rows, count.layers, strict=True):
            cells.append(row.floors[machines[0].name].dram_only.bound)
        total.append("")
    title = f"Predicted for one core of {' and '.join(machine.title for machine in machines)}"
    right = [column for column in range(1, len(headers)) if column % 3 != 1]
    return Table(title, headers, [*rows, total], right)


def _kind_traffic(count: Count) -> Table:
    whole = count.total.traffic.bytes
    rows = [
        (name, str(part.layers), *_traffic(part.traffic), _share(part.traffic.bytes, whole))
        for name, part in _subtotals(count)
    ]
    headers = ("Kind", "Layers", *_TRAFFIC_HEADERS, "Of traffic")
    return Table("By kind of layer", headers, rows, range(1, len(headers)))


def _kind_times(count: Count) -> Table:
    rows = []
    for machine in count.machines:
        whole = count.total.floors[machine.name].predicted_ns
        for number, (name, part) in enumerate(_subtotals(count)):
            floor = part.floors[machine.name]
            predicted, dram_only = _summed(floor)
            rows.append((
                "" if number else machine.name, name,
                predicted, _share(floor.predicted_ns, whole),
                f"{floor.memory_bound_layers} of {part.layers}",
                dram_only, f"{floor.dram_only_memory_bound_layers} of {part.layers}",
            ))  # fmt: skip
    headers = ("On", "Kind", "Predicted", "Of time", "Memory-bound", "DRAM only", "Memory-bound")
    return Table("Predicted by kind of layer", headers, rows, range(2, len(headers)))


def _subtotals(count: Count) -> list[tuple[str, Subtotal]]:
    return [*count.kinds.items(), ("Total", count.total)]


def _traffic(traffic: Traffic) -> list[str]:
    sizes = (traffic.weight_bytes, traffic.input_bytes, traffic.output_bytes, traffic.bytes)
    ratios = (traffic.reuse, traffic.intensity)
    return [units.count(traffic.macs), *map(units.size, sizes), *map(units.number, ratios)]


def _floor(floor: Floor) -> list[str]:
    aware = floor.cache_aware
    return [
        bound_text(aware),
        units.duration(aware.predicted_ns),
        units.duration(floor.dram_only.predicted_ns),
    ]


def _summed(floor: SummedFloor) -> list[str]:
    return [units.duration(floor.predicted_ns), units.duration(floor.dram_only_ns)]


def _share(part: float, whole: float) -> str:
    return units.percent(part / whole if whole else None)


def _fitted(table: Table) -> list[list[str]]:
    others = tables.column_widths([table.headers, *table.rows])[1:]
    room = max(tables.WIDTH - sum(others) - tables.GAP * len(others), _NARROWEST_NAME)
    return [[_shortened(name, room), *rest] for name, *rest in table.rows]


def _shortened(name: str, room: int) -> str:
    """Exporters write long paths as names. Their numbered parts and ends tell them apart."""
    parts = name.strip("/").split("/")
    for at in range(len(parts) - 2):
        if tables.width_of(name) > room and not re.search(r"\d", parts[at]):
            parts[at] = "…"
            name = re.sub("(…/)+", "…/", "/".join(parts)).removeprefix("…/")
    if tables.width_of(name) <= room:
        return name
    name = name[-room:]
    while tables.width_of(name) >= room:
        name = name[1:]
    return f"…{name}"

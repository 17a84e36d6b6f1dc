"""A counted network as text: its layers, their predicted times, and a summary by kind."""

from collections.abc import Iterator, Mapping, Sequence

from orchestrator.display import tables, units
from orchestrator.networks.models import Count, Subtotal, Traffic
from orchestrator.networks.tables.data import count_csv, count_json
from orchestrator.networks.tables.fitting import Table, fitted
from orchestrator.networks.tables.machines import machine_tables, only_predicted
from orchestrator.networks.tables.notes import findings_of, notes_of, title_of
from orchestrator.networks.tables.times import measured_notes, measured_tables
from orchestrator.networks.time_models import Measurement
from orchestrator.schema.roofline import Machine

_TRAFFIC_HEADERS = ("MACs", "Weights", "Input", "Output", "Traffic", "Reuse", "MAC/B")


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
    parts = []
    for whole in tables_of(count, measurement):
        table = fitted(whole) if format == "table" else whole
        parts.append(tables.render_heading(table.title, format))
        parts.append(tables.render_table(table.headers, table.rows, format, table.right))
    notes = [*notes_of(count), *(measured_notes(measurement) if measurement else ())]
    return "\n\n".join([
        *parts,
        tables.render_notes(notes, format),
        tables.render_heading("Summary", format),
        tables.render_notes(findings_of(count, measurement), format),
    ])  # fmt: skip


def tables_of(count: Count, measurement: Measurement | None) -> Iterator[Table]:
    """From detail to summary, so that the totals are what stays on the screen."""
    yield _layer_traffic(count)
    yield from machine_tables(count, measurement)
    yield _kind_traffic(count)
    if machines := only_predicted(count, measurement):
        yield _kind_times(count, machines)
    if measurement:
        yield from measured_tables(measurement)


def _layer_traffic(count: Count) -> Table:
    rows = [(row.layer.name, row.layer.kind, *_traffic(row.traffic)) for row in count.layers]
    rows.append(("Total", "", *_traffic(count.total.traffic)))
    return Table(title_of(count), ("Layer", "Kind", *_TRAFFIC_HEADERS), rows, range(2, 9))


def _kind_traffic(count: Count) -> Table:
    whole = count.total.traffic.bytes
    rows = [
        (name, str(part.layers), *_traffic(part.traffic), _share(part.traffic.bytes, whole))
        for name, part in _subtotals(count)
    ]
    headers = ("Kind", "Layers", *_TRAFFIC_HEADERS, "Of traffic")
    return Table("By kind of layer", headers, rows, range(1, len(headers)))


def _kind_times(count: Count, machines: Sequence[Machine]) -> Table:
    rows = []
    for machine in machines:
        whole = count.total.floors[machine.name].predicted_ns
        for number, (name, part) in enumerate(_subtotals(count)):
            floor = part.floors[machine.name]
            predicted, dram_only = map(units.duration, (floor.predicted_ns, floor.dram_only_ns))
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


def _share(part: float, whole: float) -> str:
    return units.percent(part / whole if whole else None)

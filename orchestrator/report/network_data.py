"""A counted network for other programs: JSON and CSV, with exact numbers."""

from collections.abc import Mapping

from orchestrator.report import tables
from orchestrator.schema.network import Count, CountedLayer, Floor, Subtotal, Traffic

_FLOOR_KEYS = ("level", "bound", "predicted_ns", "origin", "dram_only_bound", "dram_only_ns")


def count_json(count: Count, failures: Mapping[str, str]) -> str:
    network = count.network
    return tables.render_json(
        model=network.name,
        convention=count.convention,
        inputs=[each.model_dump(include={"name", "shape", "type"}) for each in network.inputs],
        layers=[_layer(row) for row in count.layers],
        kinds=[{"kind": kind, **_subtotal(part)} for kind, part in count.kinds.items()],
        total=_subtotal(count.total),
        crossover=count.crossover,
        peak_activations=count.peak,
        fused_ops=count.fused_ops,
        left_out_ops=count.left_out_ops,
        free_ops=network.free_ops,
        not_counted=[
            each.model_dump(include={"name", "op", "reason"}) for each in count.not_counted
        ],
        failures=failures,
    )


def count_csv(count: Count) -> str:
    """A row a layer and none for the total, so that columns can be summed."""
    headers = ["name", "kind", "op", "dtype", *Traffic.model_fields]
    headers += [f"{machine.name}.{key}" for machine in count.machines for key in _FLOOR_KEYS]
    rows: list[list[tables.Cell]] = [
        [
            *(row.layer.name, row.layer.kind, row.layer.op, row.layer.dtype),
            *row.traffic.model_dump().values(),
            *(cell for floor in row.floors.values() for cell in _floor(floor).values()),
        ]
        for row in count.layers
    ]
    for layer in count.not_counted:
        rows.append([layer.name, layer.kind, layer.op, *[None] * (len(headers) - 3)])
    return tables.render_table(headers, rows, "csv")


def _layer(row: CountedLayer) -> dict[str, object]:
    return {
        **row.layer.model_dump(include={"name", "kind", "op", "dtype"}),
        **row.traffic.model_dump(),
        "geometry": row.layer.geometry,
        "predictions": {machine: _floor(floor) for machine, floor in row.floors.items()},
    }


def _subtotal(part: Subtotal) -> dict[str, object]:
    return {"layers": part.layers, **part.traffic.model_dump(), "predictions": part.floors}


def _floor(floor: Floor) -> dict[str, tables.Cell]:
    aware, dram = floor.cache_aware, floor.dram_only
    cells = (aware.level, aware.bound, aware.predicted_ns, aware.origin, dram.bound)
    return dict(zip(_FLOOR_KEYS, (*cells, dram.predicted_ns), strict=True))

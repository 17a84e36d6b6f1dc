"""Joins a run's rows to a network's layers: the share of each roof, and the time to gain."""

from collections import defaultdict
from collections.abc import Sequence

from orchestrator.networks.time_models import LayerTime, Measurement, PlannedLayer, TimeSum, Timing
from orchestrator.results.models import Row
from orchestrator.results.rows import rows_of
from orchestrator.schema.results import Run


def measurement_of(layers: Sequence[PlannedLayer], run: Run) -> Measurement:
    columns: dict[tuple[str, str, str], dict[str | None, Row]] = defaultdict(dict)
    for row in rows_of([run]):
        columns[row.device, row.variant, row.llvm][row.kernel] = row
    varies = [len(set(names)) > 1 for names in zip(*columns, strict=True)]
    timings = []
    for (device, variant, llvm), rows in columns.items():
        times = tuple(_time(layer, rows.get(layer.kernel)) for layer in layers)
        label = [device, variant * varies[1], f"LLVM {llvm}" * varies[2]]
        timings.append(
            Timing(
                label=", ".join(filter(None, label)),
                device=device,
                variant=variant,
                llvm=llvm,
                emulated=any(row.emulated for row in rows.values()),
                times=times,
                total=summed(times),
            )
        )
    return Measurement(run_id=run.info.run_id, layers=tuple(layers), timings=tuple(timings))


def summed(times: Sequence[LayerTime | None]) -> TimeSum:
    timed = [time for time in times if time and time.row.median_ns]
    sum_ns = sum(time.row.median_ns or 0 for time in timed)
    roofs = [time.roof.predicted_ns for time in timed if time.roof]
    return TimeSum(
        layers=len(timed),
        sum_ns=sum_ns or None,
        predicted_ns=sum(roofs) if roofs else None,
        efficiency=sum(roofs) / sum_ns if roofs else None,
        gain_ns=sum(time.gain_ns or 0 for time in timed) if roofs else None,
    )


def by_gain(timing: Timing) -> list[list[int]]:
    """The places of layers that share a kernel, and so a fix, with the most time to gain first."""
    sharing: dict[str, list[int]] = defaultdict(list)
    for place, time in enumerate(timing.times):
        if time and time.gain_ns is not None:
            sharing[time.row.kernel].append(place)

    def gain_ns(places: list[int]) -> float:
        return summed([timing.times[place] for place in places]).gain_ns or 0

    return sorted(sharing.values(), key=gain_ns, reverse=True)


def _time(layer: PlannedLayer, row: Row | None) -> LayerTime | None:
    if row is None:
        return None
    floor = None if row.emulated else layer.floors.get(row.device)
    roof = floor.cache_aware if floor else None
    if not (roof and row.median_ns):
        return LayerTime(row=row, roof=roof, efficiency=None, gain_ns=None)
    gain_ns = max(0.0, row.median_ns - roof.predicted_ns)
    return LayerTime(
        row=row, roof=roof, efficiency=roof.predicted_ns / row.median_ns, gain_ns=gain_ns
    )

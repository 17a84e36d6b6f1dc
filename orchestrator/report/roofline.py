"""Predictions as a table, with the source of each figure that they rest on."""

from collections.abc import Iterator, Sequence

from orchestrator.report import tables, units
from orchestrator.schema.base import with_params
from orchestrator.schema.roofline import Figure, Forecast, Outlook

_HEADERS = (
    "kernel", "working set", "level", "MAC/byte", "ridge", "bound", "attainable", "predicted",
    "origin",
)  # fmt: skip
_RIGHT = (1, 3, 4, 6, 7)
_CSV_FIELDS = (
    "level", "bound", "intensity", "ridge", "attainable_macs_per_s", "predicted_ns", "origin",
)  # fmt: skip


def render_outlooks(outlooks: Sequence[Outlook], format: str) -> str:
    forecasts = [forecast for outlook in outlooks for forecast in outlook.forecasts]
    if format == "json":
        return tables.render_json(rows=forecasts)
    if format == "csv":
        headers = ("machine", "kernel", "params", "dtype", *_CSV_FIELDS)
        return tables.render_table(headers, map(_csv_row, forecasts), format)
    return "\n\n".join(part for outlook in outlooks for part in _section(outlook, format))


def label_of(forecast: Forecast) -> str:
    name = with_params(forecast.kernel or "any kernel", forecast.params)
    return name if forecast.dtype == "f32" else f"{name} {forecast.dtype}"


def _section(outlook: Outlook, format: str) -> Iterator[str]:
    yield tables.render_heading(outlook.machine.title, format)
    rows = [_row(forecast) for forecast in outlook.forecasts]
    if format == "table" and max(map(tables.width_of, tables.aligned([_HEADERS, *rows]))) > 100:
        # Long params get a line of their own, above their figures.
        head, rule, *body = _table([("", *row[1:]) for row in rows], format).split("\n")
        labelled = (f"{tables.printable(r[0])}\n{line}" for r, line in zip(rows, body, strict=True))
        yield "\n".join([head, rule, *labelled])
    else:
        yield _table(rows, format)
    yield tables.render_notes(_sources(outlook.forecasts), format)


def _table(rows: Sequence[Sequence[str]], format: str) -> str:
    return tables.render_table(_HEADERS, rows, format, _RIGHT)


def _row(forecast: Forecast) -> tuple[str, ...]:
    return (
        label_of(forecast),
        units.size(forecast.workload.working_set_bytes if forecast.workload else None),
        forecast.level,
        units.number(forecast.intensity),
        units.number(forecast.ridge),
        forecast.bound,
        units.rate(forecast.attainable_macs_per_s, "MAC"),
        units.duration(forecast.predicted_ns),
        forecast.origin,
    )


def _csv_row(forecast: Forecast) -> tuple[tables.Cell, ...]:
    case = (forecast.kernel, with_params("", forecast.params).strip(), forecast.dtype)
    return (forecast.machine, *case, *(getattr(forecast, field) for field in _CSV_FIELDS))


def _sources(forecasts: Sequence[Forecast]) -> Iterator[str]:
    for dtype, peak in {each.dtype: each.peak_macs_per_s for each in forecasts}.items():
        if peak:
            yield f"{dtype} peak: {units.rate(peak.value, 'MAC')} ({_provenance(peak)})"
    rates: dict[tuple[str, str], list[float]] = {}
    for each in forecasts:
        key = (each.level, _provenance(each.bytes_per_s))
        rates.setdefault(key, []).append(each.bytes_per_s.value)
    for (level, provenance), values in rates.items():
        ends = dict.fromkeys(units.rate(value, "B") for value in (min(values), max(values)))
        yield f"{level}: {' to '.join(ends)} ({provenance})"
    if any(each.workload and each.workload.work is None for each in forecasts):
        yield "A kernel that does not state its work is held to the memory roofs alone."


def _provenance(figure: Figure) -> str:
    if figure.origin == "profile" and figure.source:
        return figure.source
    return f"{figure.origin}: {figure.source}" if figure.source else figure.origin

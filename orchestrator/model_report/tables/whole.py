"""A whole model's times: each engine on each device, and where the `mlir` engine's time goes."""

from collections.abc import Iterator, Sequence

from orchestrator.display import tables, units
from orchestrator.model_report.tables.data import count_json
from orchestrator.model_report.tables.fitting import Table, fitted
from orchestrator.model_report.tables.notes import title_of
from orchestrator.model_report.whole import MLIR, StepTime, Whole, engine_of
from orchestrator.results.models import Row
from orchestrator.schema.base import grouped

_ROW_KEYS = (
    "threads", "status", "message", "median_ns", "low_ns", "high_ns", "max_error", "peak_rss_bytes",
    "emulated", "checked", "speedup", "speedup_low", "speedup_high", "baseline",
)  # fmt: skip
_HEADERS = ("Engine", "Threads", "Latency", "Speed-up", "Of roof", "Max error", "Peak memory")
_STEP_HEADERS = ("Layer", "Operators", "Time", "Roof", "Bound", "Of roof", "To gain")


def render_whole(whole: Whole, format: str, with_steps: bool) -> str:
    records = [_record(row, whole) for row in whole.rows]
    if format == "json":
        steps = {"steps": whole.steps} if with_steps else {}
        return count_json(
            whole.count, {}, None, run_id=whole.run.info.run_id, end_to_end=records, **steps
        )
    if format == "csv" and with_steps:
        cells = (
            [" ".join(v) if isinstance(v, tuple) else v for _, v in step] for step in whole.steps
        )
        return tables.render_table([*StepTime.model_fields], cells, "csv")
    if format == "csv":
        return tables.render_table([*records[0]], ([*each.values()] for each in records), "csv")
    notes, parts = tables.Footnotes(), []
    for own in [*(step_tables(whole) if with_steps else ()), *engine_tables(whole, notes)]:
        table = fitted(own) if format == "table" else own
        parts.append(tables.render_heading(table.title, format))
        parts.append(tables.render_table(table.headers, table.rows, format, table.right))
    parts += [notes.render(format), tables.render_text(legend_of(whole), format)]
    return "\n\n".join(filter(None, parts))


def engine_tables(whole: Whole, notes: tables.Footnotes) -> Iterator[Table]:
    several_llvms = len({row.llvm for row in whole.rows}) > 1
    for device, own in grouped(whole.rows, lambda row: row.device).items():
        rows = []
        for threads, alike in grouped(own, lambda row: row.threads).items():
            predicted_ns = whole.predicted_ns.get((device, threads))
            rows += [_cells(row, predicted_ns, several_llvms, notes) for row in alike]
            if predicted_ns:
                rows.append(["roofline", str(threads), units.duration(predicted_ns), *[""] * 4])
        emulated = " (EMULATED)" if any(row.emulated for row in own) else ""
        yield Table(f"{title_of(whole.count)}, on {device}{emulated}", _HEADERS, rows, range(1, 7))
    if floors := whole.profile_floors_ns:
        rows = [[name, units.duration(ns)] for name, ns in floors.items()]
        title = f"{title_of(whole.count)}, predicted for one core"
        yield Table(title, ("Profile", "Roofline"), rows, (1,))


def step_tables(whole: Whole) -> Iterator[Table]:
    by_case = grouped(whole.steps, lambda s: (s.device, s.variant, s.llvm, s.threads))
    for (device, variant, llvm, threads), steps in by_case.items():
        rows = [_step_cells(step.name, _ops(step.ops), [step], step.bound or "") for step in steps]
        title = (
            f"Layers inside the run on {device} (mlir {variant}, LLVM {llvm}, "
            f"{units.counted(threads, 'thread')}), by the time to gain"
        )
        rows.append(_step_cells("Sum", "", steps, ""))
        yield Table(title, _STEP_HEADERS, rows, (2, 3, 5, 6), ("Bound",))


def legend_of(whole: Whole) -> str:
    left_out = ", left out since the count is incomplete" if whole.count.not_counted else ""
    return (
        "Latency: the median for one whole inference; ± bounds its 95% interval. Speed-up: over "
        f"{whole.run.info.baseline}, paired by round. Max error: the most that an output "
        "element differs from ONNX Runtime's on the controller. Roofline: the sum of the counted "
        f"layers' floors{left_out}. Run {whole.run.info.run_id}"
    )


def _record(row: Row, whole: Whole) -> dict[str, tables.Cell]:
    is_ours = engine_of(row) == MLIR
    return {
        "device": row.device,
        "engine": engine_of(row),
        "variant": row.variant if is_ours else None,
        "llvm": row.llvm if is_ours else None,
        **{key: getattr(row, key) for key in _ROW_KEYS},
        "predicted_ns": whole.predicted_ns.get((row.device, row.threads)),
    }


def _cells(
    row: Row, predicted_ns: float | None, name_llvm: bool, notes: tables.Footnotes
) -> list[str]:
    said = (
        [row.message] if row.message else [f"{c.summary} {c.advice}".strip() for c in row.cautions]
    )
    marks = notes.marks([*said, *row.notes])
    name = row.variant if engine_of(row) != MLIR else f"{MLIR} {row.variant}"
    if name_llvm:
        name += f", LLVM {row.llvm}"
    if marks:
        name += f" ({marks})"
    head = [name, str(row.threads)]
    error = units.MISSING if row.max_error is None else f"{row.max_error:.2g}"
    if row.status != "ok" or row.emulated:
        state = row.output if row.status == "ok" else row.status.replace("_", " ")
        return [*head, state, units.MISSING, units.MISSING, error, units.MISSING]
    margin = (
        ""
        if row.is_its_baseline
        else units.whole_margin(row.speedup, row.speedup_low, row.speedup_high)
    )
    time_margin = units.whole_margin(row.median_ns, row.low_ns, row.high_ns)
    return [
        *head,
        f"{units.duration(row.median_ns)} {time_margin}",
        f"{units.ratio(row.speedup)} {margin}".strip(),
        units.percent(predicted_ns / row.median_ns if predicted_ns and row.median_ns else None),
        error,
        units.size(row.peak_rss_bytes),
    ]


def _ops(ops: Sequence[str]) -> str:
    text = "+".join(ops)
    return (
        text if len(text) <= 24 else f"{text[:17].rpartition('+')[0] or ops[0][:17]}… ({len(ops)})"
    )


def _step_cells(name: str, ops: str, steps: Sequence[StepTime], bound: str) -> list[str]:
    ns, roof_ns = sum(s.median_ns for s in steps), sum(s.predicted_ns or 0 for s in steps) or None
    gain_ns = sum(step.gain_ns or 0 for step in steps) if roof_ns else None
    share = units.percent(roof_ns / ns if roof_ns and ns else None)
    return [
        name,
        ops,
        units.duration(ns),
        units.duration(roof_ns),
        bound,
        share,
        units.duration(gain_ns),
    ]

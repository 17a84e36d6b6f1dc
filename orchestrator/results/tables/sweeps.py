"""The winners of one kernel's sweeps, for each variant and device."""

from collections.abc import Sequence

from orchestrator.display import units
from orchestrator.display.panels import Panel, render_panels
from orchestrator.display.tables import render_heading
from orchestrator.results.models import Best
from orchestrator.schema.base import Params, with_params


def render_sweeps(winners: Sequence[Best], format: str) -> list[str]:
    several_llvms = len({best.llvm for best in winners}) > 1
    sweeps: dict[str, dict[str, list[Best]]] = {}
    for best in sorted(winners, key=lambda best: best.by == "rate"):
        column = best.device + (f", LLVM {best.llvm}" if several_llvms else "")
        sweeps.setdefault(_title(best), {}).setdefault(column, []).append(best)
    parts = []
    for title, columns in sweeps.items():
        panels = [_panel(name, column) for name, column in columns.items()]
        parts += [render_heading(title, format), *render_panels("variant", panels, format, "best")]
    return parts


def _title(best: Best) -> str:
    swept = _swept(best)
    fixed = {name: value for name, value in best.params.items() if name not in swept}
    goal = "Fastest" if best.by == "time" else "Best rate"
    return f"{goal} of {with_params(best.kernel, fixed)} ({best.dtype}) over {', '.join(swept)}"


def _panel(name: str, column: list[Best]) -> Panel:
    tied = any(best.ties for best in column)
    headers = ["best", column[0].by, *(["intervals overlap with"] if tied else [])]
    rows: dict[str, Sequence[str] | str] = {
        best.variant: [_choice(best, best.params), _score(best), _ties(best)][: len(headers)]
        for best in column
    }
    top = max(column, key=lambda best: best.work_per_s or best.bytes_per_s or 1 / best.median_ns)
    footer = [f"{top.variant} at {_choice(top, top.params)}"] if len(column) > 1 else []
    return Panel(name=name, subtitle="", headers=headers, rows=rows, right=(1,), footer=footer)


def _swept(best: Best) -> list[str]:
    names = dict.fromkeys(name for params in best.among for name in params)
    return [name for name in names if len({params.get(name) for params in best.among}) > 1]


def _choice(best: Best, params: Params) -> str:
    return " ".join(f"{name}={params[name]}" for name in _swept(best) if name in params)


def _score(best: Best) -> str:
    if best.by == "time":
        return units.duration(best.median_ns)
    if best.work_per_s:
        return units.rate(best.work_per_s, "op")
    return units.rate(best.bytes_per_s, "B")


def _ties(best: Best) -> str:
    return units.listed([_choice(best, params) for params in best.ties], most=2)

"""The cases that a run would measure."""

from collections.abc import Sequence

from orchestrator.display.tables import render_json, render_table, render_text
from orchestrator.display.units import counted
from orchestrator.schema.base import params_text
from orchestrator.schema.results import Case

CASE_HEADERS = ("device", "kernel", "params", "dtype", "variant", "llvm")


def render_plan(cases: Sequence[Case], format: str) -> str:
    if format == "json":
        return render_json(rows=cases)
    table = render_table(CASE_HEADERS, map(case_cells, cases), format)
    if format == "csv":
        return table
    count = counted(len(cases), "case", "")
    return f"{table}\n\n{render_text(f'{count}. Nothing was built or run.', format)}"


def case_cells(case: Case) -> list[str]:
    return [case.device, case.kernel, params_text(case.params), case.dtype, case.variant, case.llvm]

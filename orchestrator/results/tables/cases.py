"""The cases that a run would measure."""

from collections.abc import Sequence

from orchestrator.display.tables import render_json, render_table, render_text
from orchestrator.schema.base import with_params
from orchestrator.schema.results import Case

CASE_HEADERS = ("device", "kernel", "params", "dtype", "variant", "llvm")


def render_plan(cases: Sequence[Case], format: str) -> str:
    if format == "json":
        return render_json(rows=cases)
    table = render_table(CASE_HEADERS, map(case_cells, cases), format)
    if format == "csv":
        return table
    count = "1 case" if len(cases) == 1 else f"{len(cases)} cases"
    return f"{table}\n\n{render_text(f'{count}. Nothing was built or run.', format)}"


def case_cells(case: Case) -> list[str]:
    params = with_params("", case.params).strip()
    return [case.device, case.kernel, params, case.dtype, case.variant, case.llvm]

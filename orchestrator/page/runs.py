"""The page about runs: its sections' contents, handed to the template."""

from collections.abc import Iterator, Sequence
from datetime import UTC

from markupsafe import Markup

from orchestrator.display.plots.style import figure_of
from orchestrator.page.attention import concerns_of
from orchestrator.page.health import health_of
from orchestrator.page.history import charts_of
from orchestrator.page.loops import Loops, listings_of
from orchestrator.page.shell import inline_figure, render_template
from orchestrator.results.plots.runs import panels_of
from orchestrator.results.rows import rows_of
from orchestrator.schema.base import grouped
from orchestrator.schema.events import Listener, Progress
from orchestrator.schema.results import Run
from orchestrator.tracking.compare.models import Change
from orchestrator.tracking.compare.table import by_urgency, outcome_of
from orchestrator.tracking.history import table as wording
from orchestrator.tracking.history.models import History

_STILL = ("unchanged", "emulated", "skipped")


def render_runs_page(
    runs: Sequence[Run],
    changes: Sequence[Change],
    histories: Sequence[History],
    history_cut_to: int | None,
    loops: Loops,
    notices: Sequence[str],
    listen: Listener,
) -> str:
    """`runs` are lined up, oldest first."""
    rows = rows_of(runs)
    stored = {(run.info.run_id, each.case.key): each for run in runs for each in run.results}
    results = [stored[row.run_id, row.key] for row in rows]
    devices = {name: record for run in runs for name, record in run.devices.items()}
    return render_template(
        "page/runs.html",
        infos=[run.info for run in runs],
        UTC=UTC,
        rows=rows,
        devices=devices,
        concerns=concerns_of(rows, changes, histories),
        notices=list(dict.fromkeys([*(n for run in runs for n in run.info.notices), *notices])),
        changes=changes,
        moved=[change for change in by_urgency(changes) if outcome_of(change) not in _STILL],
        still=[change for change in changes if outcome_of(change) in _STILL],
        outcome_of=outcome_of,
        several_llvms=len({row.llvm for row in rows}) > 1,
        blocks={
            label: list(grouped(own, lambda row: (row.device, row.llvm)).values())
            for label, own in grouped(rows, lambda row: row.kernel_label).items()
        },
        rooflines=dict(_rooflines(runs, listen)),
        histories=charts_of(histories),
        history_cut_to=history_cut_to,
        wording=wording,
        health=health_of(results, devices),
        listings=listings_of(rows, results, loops),
    )


def _rooflines(runs: Sequence[Run], listen: Listener) -> Iterator[tuple[str, list[Markup]]]:
    by_device = {device: panels for device, panels in panels_of(runs).items() if panels}
    for done, (device, panels) in enumerate(by_device.items(), 1):
        yield device, [inline_figure(figure_of([panel])) for panel in panels]
        if len(by_device) > 10:
            total = len(by_device)
            listen(Progress("page", "drawing rooflines", done, total, done == total))

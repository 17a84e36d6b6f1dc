"""The page about runs: what it gathers for each section, and hands to the template."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC
from pathlib import Path

from markupsafe import Markup

from orchestrator.display.plots.style import figure_of
from orchestrator.page.attention import concerns_of
from orchestrator.page.health import health_of
from orchestrator.page.history import charts_of
from orchestrator.page.loops import Loops, listings_of, loops_of
from orchestrator.page.shell import inline_figure, render_template, save_page
from orchestrator.page.tuning import Shown, searches_of
from orchestrator.results.merge import lined_up
from orchestrator.results.plots.runs import panels_of
from orchestrator.results.rows import rows_of
from orchestrator.results.store.runs import list_runs
from orchestrator.results.summary import extremes_of, is_suite, summary_of, usual_baseline
from orchestrator.results.tables.comparison import energy_legend
from orchestrator.schema.base import grouped, params_text
from orchestrator.schema.events import Listener, Notice, Progress
from orchestrator.schema.results import Case, Run
from orchestrator.tracking.compare.models import Change
from orchestrator.tracking.compare.table import by_urgency, outcome_of, side_cells
from orchestrator.tracking.history import table as wording
from orchestrator.tracking.history.models import History, RunSummary
from orchestrator.tracking.history.summaries import iter_summaries
from orchestrator.tracking.history.tracks import histories_of
from orchestrator.tracking.nightly.baselines import stored_changes
from orchestrator.tracking.nightly.night import Judged
from orchestrator.tune.journal import finished_journals

NIGHT_RUNS = 90
"""In a night's history, so that it costs no more in the tenth year than in the first."""
_NUMBERED = re.compile(r" \(\d+\)$")


def write_report_page(
    path: Path, results: Path, runs: Sequence[Run], listen: Listener, *, named: bool
) -> None:
    """History and objects are sought in `results`, or beside `named` runs of one folder."""
    home = runs[0].home if named and len({run.home for run in runs}) == 1 else results
    write_page(path, home, runs, stored_changes(runs, listen), listen)


def write_night_page(path: Path, night: Judged, listen: Listener) -> None:
    run, changes = night.run, night.comparison.changes
    write_page(path, run.path.parent, [run], changes, listen, NIGHT_RUNS)
    listen(Notice(f"Wrote {path}"))


def write_page(
    path: Path,
    results: Path,
    runs: Sequence[Run],
    changes: Sequence[Change],
    listen: Listener,
    most_runs: int | None = None,
) -> None:
    """One file about `runs`, with the history in `results` up to the newest of them.

    `most_runs` bounds that history, and with it what is read.
    """
    runs = lined_up(runs)
    notices: list[str] = []

    def noting(event: Progress | Notice) -> None:
        if isinstance(event, Notice):
            notices.append(event.text)
        listen(event)

    cut_to = most_runs if most_runs and len(list_runs(results)) > most_runs else None
    histories = _histories(iter_summaries(results, noting, cut_to), runs, noting)
    loops = loops_of(results, runs)
    kernels = {result.case.kernel for run in runs for result in run.results}
    searches = searches_of(finished_journals(results, kernels))
    html = render_runs_page(runs, changes, histories, cut_to, loops, notices, listen, searches)
    save_page(path, html)


def _histories(
    summaries: Iterable[RunSummary], runs: Sequence[Run], listen: Listener
) -> list[History]:
    def stored_key(case: Case) -> object:
        return _NUMBERED.sub("", case.device), case.key[1:]

    shown = {stored_key(result.case) for run in runs for result in run.results}
    until_then = (run for run in summaries if run.run_id <= runs[-1].info.run_id)
    return histories_of(until_then, lambda case: stored_key(case) in shown, listen)


_STILL = ("unchanged", "emulated", "skipped")


def render_runs_page(
    runs: Sequence[Run],
    changes: Sequence[Change],
    histories: Sequence[History],
    history_cut_to: int | None,
    loops: Loops,
    notices: Sequence[str],
    listen: Listener,
    searches: Sequence[Shown] = (),
) -> str:
    """`runs` are lined up, oldest first."""
    rows = rows_of(runs)
    stored = {(run.info.run_id, each.case.key): each for run in runs for each in run.results}
    results = [stored[row.run_id, row.key] for row in rows]
    devices = {record.label: record for run in runs for record in run.boards}
    return render_template(
        "page/runs.html",
        infos=[run.info for run in runs],
        UTC=UTC,
        rows=rows,
        is_suite=is_suite(rows),
        summary=summary_of(rows),
        extremes=extremes_of(rows),
        baseline=usual_baseline(rows) if rows else None,
        devices=devices,
        cpu_names={record.name: record.facts.cpu_name for record in devices.values()},
        concerns=concerns_of(rows, changes, histories),
        notices=list(dict.fromkeys([*(n for run in runs for n in run.info.notices), *notices])),
        changes=changes,
        moved=[change for change in by_urgency(changes) if outcome_of(change) not in _STILL],
        still=[change for change in changes if outcome_of(change) in _STILL],
        outcome_of=outcome_of,
        side_cells=side_cells,
        several_llvms=len({row.llvm for row in rows}) > 1,
        blocks={
            label: list(grouped(own, lambda row: (row.device, row.llvm)).values())
            for label, own in grouped(rows, lambda row: row.kernel_label).items()
        },
        rooflines=dict(_rooflines(runs, listen)),
        searches=searches,
        params_text=params_text,
        histories=charts_of(histories),
        history_cut_to=history_cut_to,
        wording=wording,
        energy_legend=energy_legend,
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

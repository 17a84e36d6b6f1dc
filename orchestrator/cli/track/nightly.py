"""`orch nightly`: run, judge against the baselines, and tell whoever should know."""

import os
import shlex
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.cli import options
from orchestrator.cli.console import say, watching
from orchestrator.cli.options import DEFAULT_RESULTS, Format
from orchestrator.cli.track.compare import DEFAULT_THRESHOLD, RerunBudget, Threshold, rules_of
from orchestrator.schema.errors import InputError, OrchError

if TYPE_CHECKING:
    from orchestrator.tracking.nightly.night import Judged

PAGE_RUNS = 90
"""In the page's history, so that a night costs no more in the tenth year than in the first."""


def nightly(
    hosts: options.Hosts = None,
    devices: options.Devices = None,
    kernels: options.Kernels = None,
    variants: options.Variants = None,
    params: options.ParamSweeps = None,
    dtypes: options.DTypes = None,
    llvms: options.Llvms = None,
    baseline: options.Baseline = None,
    budget: options.Budget = None,
    timeout: options.Timeout = None,
    threshold: Threshold = DEFAULT_THRESHOLD,
    rerun_budget: RerunBudget = None,
    html: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Where the page goes. Default: RESULTS/index.html."),
    ] = None,
    page: Annotated[bool, typer.Option(help="Write the page.")] = True,
    summary: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write Markdown here, as to $GITHUB_STEP_SUMMARY."),
    ] = None,
    webhook: Annotated[
        str | None,
        typer.Option(metavar="URL", envvar="ORCH_WEBHOOK", help="Post a short summary as JSON."),
    ] = None,
    results: options.Results = DEFAULT_RESULTS,
    format: options.FormatOption = Format.table,
) -> None:
    """Run, compare with each case's baseline, and write the page. Exits 3 on a regression."""
    from orchestrator.runner.plan import make_plan
    from orchestrator.tracking.compare.table import render_changes
    from orchestrator.tracking.nightly.news import Audience, news_of, news_of_failure
    from orchestrator.tracking.nightly.night import run_nightly
    from orchestrator.tracking.nightly.webhook import check_webhook

    rules = rules_of(threshold, rerun_budget, timeout)
    if webhook := (webhook or "").strip():
        check_webhook(webhook)
    if summary and summary.is_dir():
        raise InputError(f"--summary {summary}: this is a folder. Give a file, as in summary.md.")
    if html and page:
        from orchestrator.page.write import check_page_path

        check_page_path(html)
    request = options.request_of(
        hosts, devices, kernels, variants, params, dtypes, llvms, baseline, budget
    )
    audience = Audience(summary, os.environ.get("GITHUB_STEP_SUMMARY"), webhook)
    try:
        with watching() as listen:
            night = run_nightly(make_plan(request), results, rules, listen)
    except (OrchError, OSError) as error:
        # Silence would pass for a quiet night.
        for errand in audience.errands(news_of_failure(error)):
            _status_of(errand)
        raise
    run_id, changes = night.finished.run.info.run_id, night.comparison.changes
    print(render_changes(changes, format, run_id=run_id, threshold=rules.threshold), flush=True)
    say(f"Saved in {night.finished.path}")
    if advice := _how_to_accept(night) if night.exit_status == 3 else "":
        say(advice)

    errands = audience.errands(news_of(night, advice))
    if page:
        errands.append(partial(_write_page, night, html or results / "index.html"))
    raise typer.Exit(max([night.exit_status, *map(_status_of, errands)]))


def _status_of(errand: Callable[[], None]) -> int:
    """One that fails stops no other, and hides no regression."""
    try:
        errand()
    except OrchError as error:
        say(f"error: {error}")
    except OSError as error:
        say(f"error: {error.filename}: {error.strerror}. Check the path, its rights and the disk.")
    else:
        return 0
    return 1


def _how_to_accept(night: "Judged") -> str:
    path = night.finished.path
    where = () if path.parent == DEFAULT_RESULTS else ("--results", str(path.parent))
    return f"If that is intended: {shlex.join(['orch', 'accept', path.name, *where])}"


def _write_page(night: "Judged", path: Path) -> None:
    from orchestrator.page.write import write_page

    finished, changes = night.finished, night.comparison.changes
    with watching() as listen:
        write_page(path, finished.path.parent, [finished.run], changes, listen, PAGE_RUNS)
    say(f"Wrote {path}")

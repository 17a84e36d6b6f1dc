"""What the page shows of a search: its best against time, and which params mattered."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from markupsafe import Markup

from orchestrator.page.shell import inline_figure, render_template, save_page
from orchestrator.schema.base import Params, Value, grouped, params_text
from orchestrator.tune.journal import Journal
from orchestrator.tune.models import Result, TrialResult
from orchestrator.tune.result import result_of, times_of

_MOST_ROWS, _MOST_VALUES = 10, 16


class Effect(NamedTuple):
    name: str
    share: float | None
    losses: list[tuple[Value, float]]
    """For each value, the best time with it over the best of all."""


class Shown(NamedTuple):
    title: str
    row: Result
    notes: list[str]
    defaults: Params
    figure: Markup | None
    effects: list[Effect]
    fastest: list[tuple[Params, float]]
    failures: list[tuple[Params, TrialResult]]


def write_tuning_page(path: Path, rows: Sequence[Result], journals: Sequence[Journal]) -> None:
    searches = searches_of(journals)
    missing = [row for row in rows if row.key not in {each.row.key for each in searches}]
    html = render_template(
        "page/tune.html", searches=searches, missing=missing, params_text=params_text
    )
    save_page(path, html)


def searches_of(journals: Iterable[Journal]) -> list[Shown]:
    return [_shown(journal) for journal in journals if journal.state.trials]


def _shown(journal: Journal) -> Shown:
    # Optuna takes a while to import, and most pages have no search.
    from orchestrator.tune.plot import progress_figure
    from orchestrator.tune.proposals import importances
    from orchestrator.tune.table import notes_of, title_of

    state, axes, row = journal.state, journal.start.axes, result_of(journal)
    timed = sorted(((v, ns) for v, ns in times_of(state) if ns), key=lambda each: each[1])
    shares = importances(timed, axes)
    effects = [
        Effect(name, shares.get(name), _losses(name, axes[name], timed))
        for name in dict.fromkeys([*shares, *axes])
    ]
    failures = [
        (trial.values, failure)
        for number, trial in enumerate(state.trials)
        if (failure := state.failure_of(number))
    ]
    return Shown(
        f"{row.device} / {title_of(row)}",
        row,
        [*notes_of(row, None)],
        journal.start.defaults,
        inline_figure(progress_figure(state)) if timed else None,
        effects,
        timed[:_MOST_ROWS],
        failures,
    )


def _losses(
    name: str, order: Sequence[Value], timed: Sequence[tuple[Params, float]]
) -> list[tuple[Value, float]]:
    by_value = grouped(timed, lambda each: each[0][name])
    kept = {value: own[0][1] / timed[0][1] for value, own in [*by_value.items()][:_MOST_VALUES]}
    return [(value, kept[value]) for value in order if value in kept]

"""The first screen: a headline, and the findings gathered into alarms, the gravest first."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple, get_args

from orchestrator.display.units import counted, listed
from orchestrator.page.dropouts import FirstRun, dropouts_of
from orchestrator.page.findings import Category, Finding, tone_of
from orchestrator.schema.base import grouped
from orchestrator.schema.results import RunInfo
from orchestrator.tracking.history.table import day

FIRST_SCREEN = 4
"""The number of alarms that fit on a phone's screen below the headline."""

_GRAVEST_FIRST: tuple[Category, ...] = get_args(Category)
_DOUBTS = ("undecided", "slower")
HEADLINE_WORDS: dict[Category, tuple[str, str]] = {
    "device down": ("device down", "devices down"),
    "regression": ("regression", "regressions"),
    "changed answer": ("changed answer", "changed answers"),
    "failure": ("failure", "failures"),
    "not measured": ("case not measured", "cases not measured"),
    "not judged": ("case not judged", "cases not judged"),
    "board down": ("pool board down", "pool boards down"),
    "undecided": ("undecided", "undecided"),
    "slower": ("case slower", "cases slower"),
}
"""What the headline calls one of each category, and several."""


@dataclass(frozen=True)
class Alarm:
    """Findings that are one piece of news, such as all that a dead device took with it."""

    category: Category
    label: str
    device: str
    subject: str
    figure: str
    since: str
    summary: str
    findings: Sequence[Finding] = ()
    """The worst first."""
    boards: Sequence[str] = ()
    """Those that dropped out of a pool, which costs no case its result."""

    @property
    def tone(self) -> str:
        return tone_of(self.category)


class Count(NamedTuple):
    """A part of the headline, such as `2 regressions`."""

    text: str
    tone: str
    address: str


def alarms_of(
    findings: Iterable[Finding], latest: RunInfo, boards_down: Mapping[str, FirstRun]
) -> list[Alarm]:
    """Returns the alarms in the page's order. `latest` describes the newest of the page's runs."""
    worst_first = sorted(findings, key=lambda finding: -(finding.ratio or 1))
    alarms = [_alarm(own, latest) for own in grouped(worst_first, _news_key).values()]
    alarms += _pool_alarms(latest, boards_down)
    return _each_category_in_view(sorted(alarms, key=_gravity))


def other_notices(infos: Sequence[RunInfo]) -> list[str]:
    """Returns the runs' notices that are not already alarms."""
    alarms = {dropout.notice for dropout in dropouts_of(infos[-1].notices)}
    return [notice for info in infos for notice in info.notices if notice not in alarms]


def headline_of(alarms: Sequence[Alarm]) -> list[Count]:
    by_category = grouped(sorted(alarms, key=_gravity), lambda alarm: alarm.category)
    counts = []
    for category, own in by_category.items():
        if category == "device down":
            number = len({alarm.device for alarm in own})
        else:
            number = sum(len(alarm.findings) + len(alarm.boards) for alarm in own)
        singular, plural = HEADLINE_WORDS[category]
        text = f"{number:,} {singular if number == 1 else plural}"
        counts.append(Count(text, tone_of(category), category_address(category)))
    return counts


def category_address(category: Category) -> str:
    """Returns the fragment of the first alarm of a category."""
    return "alarms/" + category.replace(" ", "-")


def _gravity(alarm: Alarm) -> int:
    return _GRAVEST_FIRST.index(alarm.category)


def _news_key(finding: Finding) -> Hashable:
    """A device that is away is one piece of news, however many kernels it has."""
    is_about_device = finding.category in ("device down", "not measured")
    kernel = None if is_about_device else finding.case.kernel
    return finding.category, finding.label, finding.case.device, kernel, finding.since_run_id


def _alarm(findings: Sequence[Finding], latest: RunInfo) -> Alarm:
    worst = findings[0]
    return Alarm(
        category=worst.category,
        label=worst.label,
        device=worst.case.device,
        subject=_subject(findings),
        figure=_figure(findings),
        since=_since(worst.since, worst.since_run_id, latest),
        summary=worst.summary,
        findings=findings,
    )


def _subject(findings: Sequence[Finding]) -> str:
    cases = [finding.case for finding in findings]
    labels = list(dict.fromkeys(case.kernel_label for case in cases))
    if len(labels) > 1:
        return f"{cases[0].device} / {listed(list(dict.fromkeys(c.kernel for c in cases)), 2)}"
    variants = list(dict.fromkeys(case.variant for case in cases))
    return f"{cases[0].device} / {labels[0]} / {listed(variants, 2)}"


def _figure(findings: Sequence[Finding]) -> str:
    worst = findings[0]
    if not worst.figure:
        return counted(len(findings), "case")
    size = f"{worst.figure} {worst.quantity}"
    return size if len(findings) == 1 else f"up to {size} in {len(findings):,} cases"


def _since(moment: datetime | None, run_id: str | None, latest: RunInfo) -> str:
    if moment is None:
        return ""
    if run_id == latest.run_id:
        return "new in this run"
    days = (latest.started_at.astimezone(UTC).date() - moment.astimezone(UTC).date()).days
    if days < 1:
        return f"since {day(moment)}, {moment.astimezone(UTC):%H:%M}"
    return f"since {day(moment)} ({counted(days, 'day')})"


def _pool_alarms(info: RunInfo, boards_down: Mapping[str, FirstRun]) -> list[Alarm]:
    alarms = []
    for pool, own in grouped(dropouts_of(info.notices), lambda dropout: dropout.pool).items():
        boards = list(dict.fromkeys(dropout.board for dropout in own))
        first = min((boards_down[board] for board in boards if board in boards_down), default=None)
        alarm = Alarm(
            category="board down",
            label="dropped out",
            device=pool,
            subject=listed(boards),
            figure=counted(len(boards), "board"),
            since=_since(first.started_at, first.run_id, info) if first else "",
            summary="\n".join(dropout.notice for dropout in own),
            boards=boards,
        )
        alarms.append(alarm)
    return alarms


def _each_category_in_view(alarms: Sequence[Alarm]) -> list[Alarm]:
    """Moves the first alarm of each category up, so that many regressions hide no failure."""
    places = range(len(alarms))
    by_category = grouped(places, lambda place: alarms[place].category)
    firsts = [own[0] for category, own in by_category.items() if category not in _DOUBTS]
    in_view = sorted(list(dict.fromkeys([*firsts, *places]))[:FIRST_SCREEN])
    return [alarms[place] for place in dict.fromkeys([*in_view, *places])]

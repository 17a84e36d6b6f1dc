"""What the page opens with: everything that someone should look at, the gravest first."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from orchestrator.display.units import counted
from orchestrator.results.models import Row
from orchestrator.schema.base import grouped
from orchestrator.schema.results import Case
from orchestrator.tracking.compare.models import Change
from orchestrator.tracking.compare.table import change_cells
from orchestrator.tracking.history.models import History
from orchestrator.tracking.history.table import day, describe_differences, describe_step

RECENT_RUNS = 10
_BASES = {"rerun": "paired rerun", "stored": "stored samples only", "identical": "same object"}
_GRAVE_KINDS = ("not checked", "spoiled", "beats its roof", "never quiet", "noisy")
_TITLES = {
    "spoiled": "Resting on spoiled rounds",
    "rounds left out": "Spoiled rounds left out",
    "beats its roof": "Faster than the roofline allows",
    "unpaired": "No speed-up",
    "note": "Notes from the run",
}


@dataclass(frozen=True)
class Entry:
    subject: str
    text: str
    diff: Sequence[str] = ()


@dataclass(frozen=True)
class Concern:
    title: str
    tone: Literal["bad", "warn"]
    cases: int
    entries: Sequence[Entry]
    advice: str = ""


def concerns_of(
    rows: Sequence[Row], changes: Sequence[Change], histories: Sequence[History]
) -> list[Concern]:
    several_llvms = len({row.llvm for row in rows}) > 1
    regressions, undecided = (
        [_changed(change, several_llvms) for change in changes if change.verdict == verdict]
        for verdict in ("regression", "undecided")
    )
    failed = [row for row in rows if row.status not in ("ok", "skipped")]
    # A verdict knows more than a history does, such as that a change was accepted.
    judged = {change.key for change in changes if change.verdict}
    steps = list(_recent_steps((h for h in histories if h.case.key not in judged), several_llvms))
    concerns = [
        Concern("Regressions", "bad", len(regressions), regressions),
        Concern("Failures", "bad", len(failed), list(_failures(failed, changes, several_llvms))),
        Concern("Undecided changes", "warn", len(undecided), undecided),
        Concern("Slower since a recent change of code", "warn", len(steps), steps),
        *_cautions(rows, several_llvms),
    ]
    return [concern for concern in concerns if concern.cases]


def _subject(case: Case, with_llvm: bool) -> str:
    return case.label + f" / LLVM {case.llvm}" * with_llvm


def _changed(change: Change, with_llvm: bool) -> Entry:
    sentences = []
    if change.ratio:
        size, ends = change_cells(change)
        interval = f" ({ends})" if ends else ""
        basis = f", {_BASES[change.basis]}" if change.basis in _BASES else ""
        sentences.append(f"{change.quantity.capitalize()} {size}{interval}{basis}.")
    if change.reason:
        sentences.append(change.reason)
    for place, differences in (("Build", change.build_changes), ("Device", change.device_changes)):
        if differences:
            sentences.append(f"{place}: {describe_differences(differences)}.")
    return Entry(_subject(change, with_llvm), " ".join(sentences), change.loop_diff)


def _failures(rows: Sequence[Row], changes: Sequence[Change], with_llvm: bool) -> Iterator[Entry]:
    """A device that is down is one entry, however many cases it took with it."""
    new = {change.key for change in changes if change.presence == "newly_failing"}
    alike = grouped(rows, lambda row: (row.key not in new, row.device, row.status, row.message))
    for (is_old, *_), own in sorted(alike.items(), key=lambda item: item[0][0]):
        status = own[0].status.replace("_", " ").capitalize() + ("" if is_old else " (new)")
        yield Entry(_subject_of_all(own, with_llvm), f"{status}: {own[0].message or 'no message'}")


def _subject_of_all(rows: Sequence[Row], with_llvm: bool) -> str:
    if len(rows) == 1:
        return _subject(rows[0], with_llvm)
    kernels = {row.kernel_label for row in rows}
    kernel = f" / {kernels.pop()}" if len(kernels) == 1 else ""
    return f"{rows[0].device}{kernel}, {counted(len(rows), 'case')}"


def _recent_steps(histories: Iterable[History], with_llvm: bool) -> Iterator[Entry]:
    for history in histories:
        for step in history.change_points[-1:]:
            is_recent = len(history.points) - step.index <= RECENT_RUNS
            if is_recent and step.cause == "code" and step.ratio > 1:
                yield Entry(
                    _subject(history.case, with_llvm),
                    f"{day(step.started_at)}: {describe_step(step)} "
                    f"Check it with: orch compare {step.previous_run_id} {step.run_id}",
                )


def _cautions(rows: Sequence[Row], with_llvm: bool) -> Iterator[Concern]:
    found = [(row, caution) for row in rows for caution in row.cautions]
    for kind in dict.fromkeys([*_GRAVE_KINDS, *(caution.kind for _, caution in found)]):
        own = [(row, caution) for row, caution in found if caution.kind == kind]
        alike: dict[tuple[str, str], list[Row]] = {}
        for row, caution in own:
            alike.setdefault((row.device, caution.observation), []).append(row)
        yield Concern(
            title=_TITLES.get(kind, kind.capitalize()),
            tone="warn",
            cases=len({row.key for row, _ in own}),
            entries=[Entry(_subject_of_all(same, with_llvm), t) for (_, t), same in alike.items()],
            advice=" ".join(list(dict.fromkeys(caution.advice for _, caution in own))[:2]).strip(),
        )

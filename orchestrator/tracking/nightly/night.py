"""`orch nightly`: run, set each case against its baseline, and keep the verdicts."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestrator.devices.hardware import unlike_hardware
from orchestrator.results.store.folder import RunFolder
from orchestrator.results.store.runs import read_run
from orchestrator.runner.plan import Plan, make_plan
from orchestrator.runner.run import run_plan
from orchestrator.schema.base import grouped, params_text
from orchestrator.schema.case import Case, does_same_job
from orchestrator.schema.errors import StoppedError, StoreError
from orchestrator.schema.events import Listener, Notice
from orchestrator.schema.request import Request
from orchestrator.schema.results import Run
from orchestrator.system.macos import staying_awake
from orchestrator.system.operation import operation
from orchestrator.tracking.compare.cases import Side, in_known_parts, sides_of
from orchestrator.tracking.compare.judge import Comparison, compare_matches
from orchestrator.tracking.compare.models import Change
from orchestrator.tracking.compare.rerun import Rules
from orchestrator.tracking.compare.stored import stored_changes
from orchestrator.tracking.nightly.alarms import with_alarms
from orchestrator.tracking.nightly.baselines import (
    Baseline,
    Baselines,
    Cause,
    folder_of,
    mark_run,
    pin_of,
    toolchains_by_family,
)
from orchestrator.tracking.nightly.commands import Scope
from orchestrator.tracking.nightly.verdicts import Night, save_night


@dataclass(frozen=True)
class Judged:
    run: Run
    comparison: Comparison

    @property
    def exit_status(self) -> int:
        return max(self.run.exit_status, self.comparison.exit_status)


@dataclass(frozen=True)
class _Entry:
    """One of tonight's cases, with what it is to be judged by."""

    side: Side
    baseline: Baseline | None
    elsewhere: Baseline | None
    """If it has none, the one that the same command had on other hardware."""


@staying_awake()
@operation()
def run_nightly(request: Request, rules: Rules, listen: Listener) -> Judged:
    plan = make_plan(request, listen)
    run = run_plan(plan, listen)
    if run.interrupted:
        raise StoppedError(f"Interrupted, so nothing was judged. The run is in {run.path}.")
    # The lock tells `orch prune` that this run's objects are still in use.
    with RunFolder(run.path).writing():
        return Judged(run, _judge(run, plan, rules, listen))


def _judge(run: Run, plan: Plan, rules: Rules, listen: Listener) -> Comparison:
    results, scope = run.path.parent, Scope(run.info, plan)
    baselines = Baselines.read(results)
    owed = [each for each in baselines if scope.owes(each.pin.case, each.commands)]
    sides = in_known_parts(sides_of(run), [each.pin.case for each in owed])
    entries = _entries(sides, baselines, owed, scope)
    absent = _absent(owed, [side.result.case for side in sides])
    olds = _read_baselines([*(e.baseline for e in entries if e.baseline), *absent], results, listen)

    matches = [(olds.get(entry.baseline), entry.side) for entry in entries]
    devices = {device.name: device for device in plan.inventory.devices}
    compared = compare_matches(matches, devices, rules, listen).changes
    changes = [
        _with_standing(change, entry, old)
        for change, entry, (old, _) in zip(compared, entries, matches, strict=True)
    ]
    gone = [_gone(each, olds.get(each), run, plan) for each in absent]
    has_baseline = [*(bool(e.baseline or e.elsewhere) for e in entries), *(True for _ in gone)]
    rows = with_alarms([*changes, *gone], has_baseline, run, rules.threshold, listen)
    _move_baselines(run, scope, entries, changes, olds)
    save_night(run.path, Night(threshold=rules.threshold, changes=tuple(rows)))
    return Comparison(rows)


def _entries(
    sides: Sequence[Side], baselines: Baselines, owed: Sequence[Baseline], scope: Scope
) -> list[_Entry]:
    toolchains, is_owed = toolchains_by_family([side.result.case for side in sides]), set(owed)
    entries = []
    for side in sides:
        pin = pin_of(side)
        candidates = baselines.candidates(pin, toolchains[pin.case.family], scope.command)
        elsewhere = (
            each
            for each in baselines.of_job(pin.case)
            if each in is_owed and unlike_hardware(each.pin.hardware, pin.hardware)
        )
        if candidates:
            entries.append(_Entry(side, candidates[0], None))
        else:
            entries.append(_Entry(side, None, next(elsewhere, None)))
    return entries


def _absent(owed: Sequence[Baseline], tonight: Sequence[Case]) -> list[Baseline]:
    """Returns the newest baseline of each job that is owed and that no case of tonight does."""
    seen = grouped(tonight, lambda case: case.family)
    absent = []
    for baseline in sorted(owed, key=lambda each: each.mark.made_at, reverse=True):
        case = baseline.pin.case
        alike = seen.setdefault(case.family, [])
        if not any(does_same_job(case, other) for other in alike):
            alike.append(case)
            absent.append(baseline)
    return absent


def _read_baselines(
    wanted: Sequence[Baseline], results: Path, listen: Listener
) -> dict[Baseline | None, Side]:
    """Returns the stored result of each baseline that can be read. No other run is opened."""
    found: dict[Baseline | None, Side] = {}
    for name, own in grouped(wanted, lambda each: each.mark.run).items():
        try:
            sides = sides_of(read_run(folder_of(results, name), listen))
        except StoreError as error:
            listen(Notice(str(error)))
            continue
        timed = {side.result.case.key: side for side in sides if side.is_timed}
        found |= {each: timed[each.pin.case.key] for each in own if each.pin.case.key in timed}
    return found


def _with_standing(change: Change, entry: _Entry, old: Side | None) -> Change:
    """Says why a case that ran well was not set against a baseline, where it was not."""
    if old or not entry.side.is_timed:
        return change
    if entry.baseline:
        reason = (
            f"Its baseline, in run {entry.baseline.mark.run}, cannot be read. Restore that run, or "
            "start afresh from this one with orch accept."
        )
    elif entry.elsewhere:
        unlike = unlike_hardware(entry.elsewhere.pin.hardware, pin_of(entry.side).hardware)
        reason = (
            f"The device is other hardware than its baseline's ({unlike}). To start afresh on "
            "this one: orch accept."
        )
    else:
        return change.with_reason("It had no baseline, so this run is its baseline.")
    return change.with_reason(reason, presence="both", verdict="undecided")


def _gone(baseline: Baseline, old: Side | None, run: Run, plan: Plan) -> Change:
    case = baseline.pin.case
    change = Change(**dict(case), presence="gone", old_run_id=baseline.mark.run)
    if old:
        (change,) = stored_changes([(old, None)], threshold=0)
    return change.with_reason(f"It has a baseline, but {_why_gone(case, run, plan)}")


def _why_gone(case: Case, run: Run, plan: Plan) -> str:
    if case.device in plan.inventory.skipped:
        return f"its device was skipped: {plan.inventory.skipped[case.device]}"
    on_device = [result.case for result in run.results if result.case.device == case.device]
    of_kernel = [each for each in on_device if each.kernel == case.kernel]
    if not on_device:
        return "its device was not part of this run."
    if not of_kernel:
        program, _, part = case.kernel.partition("/")
        if part and any(each.name == program for each in plan.benchmarks):
            return f"{program} no longer reports this name."
        return f"this run has no {case.kind} of this name."
    if resized := [each for each in of_kernel if each.family == case.family]:
        return f"it now runs with {params_text(resized[0].params) or 'no params'}: another job."
    return "its variant, dtype or number of threads is no longer among the kernel's."


def _move_baselines(
    run: Run,
    scope: Scope,
    entries: Sequence[_Entry],
    changes: Sequence[Change],
    olds: dict[Baseline | None, Side],
) -> None:
    further = (e.baseline for e in entries if e.baseline)
    mark_run(run, (b.pin for b in further if scope.command not in b.commands), "measured")
    moves = grouped(
        zip(entries, changes, strict=True),
        lambda each: _cause_to_move(*each, olds.get(each[0].baseline)),
    )
    for cause, own in moves.items():
        if cause:
            mark_run(run, (pin_of(entry.side) for entry, _ in own), cause)


def _cause_to_move(entry: _Entry, change: Change, old: Side | None) -> Cause | None:
    """Says why tonight becomes a case's baseline, if it does. A row in doubt never does."""
    if not entry.side.is_timed or change.alarm or entry.elsewhere:
        return None
    if entry.baseline is None:
        return "first"
    if change.verdict == "improvement" and change.basis in ("rerun", "instructions"):
        return "improved"
    return "counted" if old and not old.metric and entry.side.metric else None

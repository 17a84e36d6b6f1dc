"""`orch nightly`: run, set each case against its baseline, and keep the verdicts."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from orchestrator.devices.hardware import unlike_hardware
from orchestrator.results.store.folder import RunFolder
from orchestrator.results.store.runs import list_runs, read_run
from orchestrator.runner.plan import Plan, make_plan
from orchestrator.runner.run import run_plan
from orchestrator.schema.errors import StoppedError, StoreError
from orchestrator.schema.events import Listener, Notice
from orchestrator.schema.request import Request
from orchestrator.schema.results import Run
from orchestrator.system.macos import staying_awake
from orchestrator.system.operation import operation
from orchestrator.tracking.compare.cases import Side, sides_of, without_llvm
from orchestrator.tracking.compare.models import Change
from orchestrator.tracking.compare.rerun import Rules
from orchestrator.tracking.compare.runs import Comparison, compare_matches
from orchestrator.tracking.nightly.baselines import (
    Baseline,
    Baselines,
    Night,
    can_be_baseline,
    folder_of,
    is_nightly,
    pin,
    pin_of,
    read_marks,
    read_night,
    save_night,
)

_MOST_JOBS = 10


@dataclass(frozen=True)
class Judged:
    run: Run
    comparison: Comparison

    @property
    def exit_status(self) -> int:
        return max(self.run.exit_status, self.comparison.exit_status)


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
    path, results = run.path, run.path.parent
    tonight = sides_of(run)
    baselines = Baselines(read_marks(results))
    toolchains = {llvm.name for llvm in run.info.toolchains}
    wanted = [baselines.of(side, toolchains) for side in tonight]
    olds = _read_baselines(wanted, results, listen)
    devices = {device.name: device for device in plan.inventory.devices}
    comparison = compare_matches(list(zip(olds, tonight, strict=True)), devices, rules, listen)

    last_night = _last_night(path, comparison.changes, listen)
    changes, first, faster = [], [], []
    for side, baseline, old, change in zip(tonight, wanted, olds, comparison.changes, strict=True):
        if baseline is None and can_be_baseline(side):
            first.append(side)
            change = change.model_copy(update={"reason": _why_first(side, baselines)})
        elif baseline and old is None and side.is_timed:
            change = _without_baseline(change, baseline)
        elif change.verdict == "improvement" and change.basis in ("rerun", "instructions"):
            faster.append(side)
        changes.append(_since(last_night.get(change.key), change))
    changes += _gone(list(last_night.values()), changes)
    pin(path, first, "first")
    pin(path, faster, "improved")
    save_night(path, Night(threshold=rules.threshold, changes=tuple(changes)))
    lost = any(baseline and not old for baseline, old in zip(wanted, olds, strict=True))
    return Comparison(changes, comparison.is_whole and not lost)


def _read_baselines(
    wanted: Sequence[Baseline | None], results: Path, listen: Listener
) -> list[Side | None]:
    """No other run is opened, however many there are."""
    found: dict[object, Side] = {}
    for name in dict.fromkeys(baseline.mark.run for baseline in wanted if baseline):
        try:
            sides = sides_of(read_run(folder_of(results, name), listen))
        except StoreError as error:
            listen(Notice(str(error)))
        else:
            found |= {(name, side.result.case.key): side for side in sides if side.is_timed}
    return [found.get((each.mark.run, each.pin.case.key)) if each else None for each in wanted]


def _last_night(path: Path, tonight: Sequence[Change], listen: Listener) -> dict[object, Change]:
    """Other jobs may share the folder, so a night with a kernel on a device of ours comes first."""
    ours = {(change.device, change.kernel) for change in tonight}
    nights: list[dict[object, Change]] = []
    for run in islice(filter(is_nightly, reversed(list_runs(path.parent))), _MOST_JOBS):
        try:
            nights.append({c.key: c for c in read_night(run).changes if c.presence != "gone"})
        except StoreError as error:
            listen(Notice(str(error)))
            continue
        if any((change.device, change.kernel) in ours for change in nights[-1].values()):
            return nights[-1]
    return nights[0] if nights else {}


def _why_first(side: Side, baselines: Baselines) -> str:
    others = baselines.on_any_hardware(side.result.case)
    if others and (unlike := unlike_hardware(others[0].pin.hardware, pin_of(side).hardware)):
        return f"The device is other hardware than before ({unlike}), so this run is its baseline."
    return "It had no baseline, so this run is its baseline."


def _without_baseline(change: Change, baseline: Baseline) -> Change:
    reason = (
        f"Its baseline, in run {baseline.mark.run}, cannot be read. Restore that run, or start "
        "afresh from this one with orch accept."
    )
    return change.model_copy(update={"presence": "both", "verdict": "undecided", "reason": reason})


def _since(before: Change | None, change: Change) -> Change:
    """Whether a failure is new is a matter of last night, not of the baseline."""
    if before is None or change.verdict or change.presence == "unknown":
        return change
    was_ok, is_ok = before.status == "ok", change.status == "ok"
    if is_ok:
        has_no_baseline = change.emulated and not change.new_instructions
        return change.model_copy(update={"presence": "both"}) if has_no_baseline else change
    return change.model_copy(update={"presence": "newly_failing" if was_ok else "failing"})


def _gone(last_night: Sequence[Change], tonight: Sequence[Change]) -> list[Change]:
    present = {without_llvm(change) for change in tonight}
    return [
        Change(
            **dict(change.case),
            presence="gone",
            emulated=change.emulated,
            old_run_id=change.new_run_id,
            old_ns=change.new_ns,
            old_instructions=change.new_instructions,
        )
        for change in last_night
        if without_llvm(change) not in present
    ]

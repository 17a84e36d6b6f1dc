"""`orch compare`: match two runs' cases, rerun those whose code changed, and say what changed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from orchestrator.devices.jobs import Contender
from orchestrator.devices.targets import is_this_machine
from orchestrator.results.merge import hardware_of
from orchestrator.schema.errors import InputError
from orchestrator.schema.events import Listener, Notice
from orchestrator.schema.inventory import Device
from orchestrator.schema.results import DeviceRecord, Run
from orchestrator.tracking.compare.cases import (
    Match,
    Pair,
    match_cases,
    refuse_unlike,
    sides_of,
    unlike_hardware,
)
from orchestrator.tracking.compare.causes import build_differences, loop_diff
from orchestrator.tracking.compare.choice import choose_runs
from orchestrator.tracking.compare.models import Change
from orchestrator.tracking.compare.relink import describe_stored, relink
from orchestrator.tracking.compare.rerun import Duel, Rules, settle
from orchestrator.tracking.compare.stored import judged_pair, ruled, stored_changes
from orchestrator.workspace.inventory.load import load_inventory

_CULPRITS = {
    "old": "The old build failed in the rerun",
    "new": "The new build failed in the rerun",
    "device": "The rerun failed on the device",
    "files": "It cannot be rerun",
}


@dataclass(frozen=True)
class Comparison:
    changes: list[Change]
    is_whole: bool = True
    """False if a case that was to be rerun could not be, or the newest run could not be read."""
    refusals: dict[str, str] = field(default_factory=dict)
    """By name, the devices that turned out to be other hardware than the runs'."""

    @property
    def exit_status(self) -> int:
        if any(change.verdict == "regression" for change in self.changes):
            return 3
        broke = any(c.presence == "newly_failing" and c.status != "skipped" for c in self.changes)
        return 1 if broke or not self.is_whole else 0


def compare_runs(
    old_ref: str,
    new_ref: str,
    results: Path,
    hosts: Path | None,
    rules: Rules,
    listen: Listener,
    rerun: bool = True,
) -> Comparison:
    chosen = choose_runs((old_ref, new_ref), results, listen)
    old, new = (each.run for each in chosen)
    matches = match_cases(*(sides_of(each.run, each.path) for each in chosen))
    refuse_unlike(old, new, matches)
    listen(Notice(f"Old: {chosen[0].path}. New: {chosen[1].path}."))
    if old.info.started_at > new.info.started_at:
        listen(Notice("OLD was run after NEW. Ratios are still NEW's time over OLD's."))
    devices = _devices_at_hand(new, hosts) if rerun else {}
    comparison = compare_matches(matches, devices, rules, listen)
    if comparison.refusals and all(change.basis != "rerun" for change in comparison.changes):
        raise InputError("\n".join(comparison.refusals.values()))
    stored = {change.device for change in comparison.changes if change.basis == "stored"}
    if away := ", ".join(sorted(stored - devices.keys())) if rerun else "":
        listen(Notice(f"{away}: judged by stored samples. For a rerun, name it in --hosts FILE."))
    # Without that, a gate on the latest run would pass on the strength of an older one.
    return replace(comparison, is_whole=False) if chosen[1].stands_in else comparison


def compare_matches(
    matches: Sequence[Match], devices: Mapping[str, Device], rules: Rules, listen: Listener
) -> Comparison:
    """Every changed object is rerun, not just the slow ones: a noisy night can hide a slowdown."""
    changes = stored_changes(matches, rules.threshold)
    pairs = {index: pair for index, match in enumerate(matches) if (pair := judged_pair(match))}
    changed = {index: pair for index, pair in pairs.items() if not pair.is_identical}
    refusals: dict[str, str] = {}
    duels = {
        index: _duel(changes[index], pair, devices[changes[index].device], refusals)
        for index, pair in changed.items()
        if changes[index].device in devices
    }
    settle(list(duels.values()), len(changed), rules, listen)
    for index, duel in duels.items():
        changes[index] = _after_rerun(changes[index], duel)
    for index, (old, new) in enumerate(matches):
        if old and new and (index in changed or changes[index].verdict != "unchanged"):
            changes[index] = _explained(changes[index], Pair(old, new))
    return Comparison(changes, not any(duel.mishap for duel in duels.values()), refusals)


def _devices_at_hand(run: Run, hosts: Path | None) -> dict[str, Device]:
    here = {
        name: Device(
            name=name, transport="local", libc=each.target.libc, pin=each.pinned_core is not None
        )
        for name, each in run.devices.items()
        if each.transport == "local" and is_this_machine(each.facts)
    }
    given = load_inventory(hosts).devices if hosts else ()
    return here | {device.name: device for device in given}


def _duel(change: Change, pair: Pair, device: Device, refusals: dict[str, str]) -> Duel:
    linked: list[Contender] = []

    def sides(record: DeviceRecord) -> tuple[Contender, Contender]:
        stored = hardware_of(pair.new.device or record)
        if unlike := unlike_hardware(stored, hardware_of(record)):
            refusals[record.name] = (
                f"{record.name} is no longer the hardware that the runs were made on: {unlike}. "
                "Name that device in --hosts FILE, or go by the stored samples with --no-rerun."
            )
            raise InputError(refusals[record.name])
        if not linked:
            linked.extend([relink(side, record.target) for side in (pair.old, pair.new)])
        return linked[0], linked[1]

    return Duel(f"{change.kernel_label} {change.variant}", device, sides)


def _after_rerun(change: Change, duel: Duel) -> Change:
    if duel.mishap:
        reason = f"{_CULPRITS[duel.mishap.culprit]}: {duel.mishap.message}"
        return change.model_copy(update={"verdict": "undecided", "reason": reason})
    assert duel.ratio
    doubt = "Its interval still spans the threshold. Sample for longer with --rerun-budget."
    change = ruled(change, duel.verdict, "rerun", duel.ratio, doubt if duel.is_open else None)
    return change.model_copy(update={"rounds": len(duel.ratios)})


def _explained(change: Change, pair: Pair) -> Change:
    (old, old_loop), (new, new_loop) = describe_stored(pair.old), describe_stored(pair.new)
    differences, reason = build_differences(old, new), change.reason
    if change.verdict and (
        names := [key for key, _, _ in differences if key.startswith("argument ")]
    ):
        unlike = f"The manifest changed {', '.join(names)}, so the sides did not do the same work."
        reason = f"{reason} {unlike}" if reason else unlike
    causes = {"build_changes": differences, "loop_diff": loop_diff(old_loop, new_loop)}
    return change.model_copy(update={**causes, "reason": reason})

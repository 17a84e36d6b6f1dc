"""`orch compare`: match two runs' cases, rerun those whose code changed, and say what changed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from orchestrator.devices.hardware import hardware_of, unlike_hardware
from orchestrator.devices.jobs import Outcome
from orchestrator.devices.lab import visit_all
from orchestrator.devices.targets import is_this_machine
from orchestrator.devices.visit import Visit
from orchestrator.kinds.kernel.benchmark import relink
from orchestrator.results.store.runs import find_run, open_run
from orchestrator.schema.base import grouped
from orchestrator.schema.build import Target
from orchestrator.schema.errors import BuildError, InputError, StoreError
from orchestrator.schema.events import Listener, Notice
from orchestrator.schema.inventory import Device
from orchestrator.schema.results import DeviceRecord, Run
from orchestrator.system.operation import workers
from orchestrator.tracking.compare.cases import Match, Pair, match_cases, refuse_unlike, sides_of
from orchestrator.tracking.compare.causes import build_differences, describe_stored, loop_diff
from orchestrator.tracking.compare.models import Change
from orchestrator.tracking.compare.rerun import Duel, Mishap, Rules, settle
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
        is_unknown = any(change.presence == "unknown" for change in self.changes)
        return 1 if broke or is_unknown or not self.is_whole else 0


def compare_runs(
    old_ref: str,
    new_ref: str,
    results: Path,
    hosts: Path | None,
    rules: Rules,
    listen: Listener,
    rerun: bool = True,
) -> Comparison:
    old, new = (open_run(results, ref, listen) for ref in (old_ref, new_ref))
    matches = match_cases(sides_of(old), sides_of(new))
    refuse_unlike(old, new, matches)
    listen(Notice(f"Old: {old.path}. New: {new.path}."))
    if old.info.run_id > new.info.run_id:
        listen(Notice("OLD was run after NEW. Ratios are still NEW's time over OLD's."))
    # Without this, a gate on the latest run would pass on the strength of an older one.
    stands_in = new.path != find_run(results, new_ref)
    devices = _devices_at_hand(new, hosts) if rerun else {}
    comparison = compare_matches(matches, devices, rules, listen)
    if comparison.refusals and all(change.basis != "rerun" for change in comparison.changes):
        raise InputError("\n".join(comparison.refusals.values()))
    stored = {change.device for change in comparison.changes if change.basis == "stored"}
    if away := ", ".join(sorted(stored - devices.keys())) if rerun else "":
        listen(Notice(f"{away}: judged by stored samples. For a rerun, name it in --hosts FILE."))
    return replace(comparison, is_whole=False) if stands_in else comparison


def compare_matches(
    matches: Sequence[Match], devices: Mapping[str, Device], rules: Rules, listen: Listener
) -> Comparison:
    """Every changed object is rerun, not just the slow ones: a noisy night can hide a slowdown."""
    changes = stored_changes(matches, rules.threshold)
    pairs = {index: pair for index, match in enumerate(matches) if (pair := judged_pair(match))}
    changed = {index: pair for index, pair in pairs.items() if not pair.is_identical}
    refusals: dict[str, str] = {}
    alike = grouped(changed, lambda index: changed[index].code)
    duels = {
        index: Duel(f"{changes[index].kernel_label} {changes[index].variant}")
        for index, *_ in alike.values()
        if changes[index].device in devices
    }
    by_device = grouped(duels, lambda index: changes[index].device)

    def attend(visit: Visit) -> None:
        own = [(duels[index], changed[index]) for index in by_device[visit.record.name]]
        for _, pair in own:
            if refusal := _refusal(pair, visit.record):
                raise InputError(refusals.setdefault(visit.record.name, refusal))
        with workers() as pool:
            list(pool.map(lambda each: _link(each[0], each[1], visit.record.target), own))
        settle(visit, [duel for duel, _ in own], len(changed), rules)

    at_hand = [devices[name] for name in by_device]
    like = {changes[at].device: record for at in duels if (record := changed[at].new.device)}
    failures = visit_all(at_hand, attend, "rerun", rules.limits, listen, like=like) if duels else {}
    for index, duel in duels.items():
        if not (duel.is_over or duel.mishap):
            duel.mishap = Mishap("device", failures[changes[index].device])
        for twin in alike[changed[index].code]:
            changes[twin] = _after_rerun(changes[twin], duel)
    for index, (old, new) in enumerate(matches):
        recounted = changes[index].old_instructions != changes[index].new_instructions
        if old and new and (index in changed or recounted or changes[index].verdict != "unchanged"):
            changes[index] = _explained(changes[index], Pair(old, new))
    return Comparison(changes, not any(duel.mishap for duel in duels.values()), refusals)


def _devices_at_hand(run: Run, hosts: Path | None) -> dict[str, Device]:
    here = {
        name: Device(
            name=name, transport="local", libc=each.target.libc, pin=each.pinned_core is not None
        )
        for name, each in run.devices.items()
        if each.transport == "local" and not each.member and is_this_machine(each.facts)
    }
    given = load_inventory(hosts).devices if hosts else ()
    return here | {device.name: device for device in given}


def _refusal(pair: Pair, record: DeviceRecord) -> str:
    unlike = unlike_hardware(hardware_of(pair.new.device or record), hardware_of(record))
    return unlike and (
        f"{record.name} is no longer the hardware that the runs were made on: {unlike}. "
        "Name that device in --hosts FILE, or go by the stored samples with --no-rerun."
    )


def _link(duel: Duel, pair: Pair, target: Target) -> None:
    try:
        duel.sides = tuple(relink(side.run, side.result, target) for side in (pair.old, pair.new))
    except (BuildError, StoreError) as error:
        duel.mishap = Mishap("files", Outcome("build_failed", str(error)))


def _after_rerun(change: Change, duel: Duel) -> Change:
    if duel.mishap:
        reason = f"{_CULPRITS[duel.mishap.culprit]}: {duel.mishap.message}"
        return change.model_copy(update={"verdict": "undecided", "reason": reason})
    assert duel.ratio
    doubt = "Its interval still spans the threshold. Sample for longer with --rerun-budget."
    change = ruled(
        change, duel.verdict, "rerun", duel.ratio, doubt if duel.verdict == "undecided" else None
    )
    return change.model_copy(update={"rounds": len(duel.ratios), "member": duel.member})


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

"""Old against new, now, in paired rounds: sampled in growing helpings until each is decided."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from orchestrator.devices.jobs import Contender, Limits, Outcome, Sampling, Series, SeriesResult
from orchestrator.devices.visit import Visit
from orchestrator.display.units import listed
from orchestrator.results.statistics import paired_launches
from orchestrator.schema.base import Estimate
from orchestrator.schema.errors import InputError
from orchestrator.tracking.compare import verdicts
from orchestrator.tracking.compare.models import Verdict

# Shares of the budget. Each helping doubles what was sampled before it.
_HELPINGS = (1 / 32, 1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2)


@dataclass(frozen=True)
class Rules:
    threshold: float = 0.03
    budget_s: float = 8.0
    """The most sampling time for each side of a case."""
    limits: Limits = field(default_factory=Limits)


@dataclass(frozen=True)
class Mishap:
    culprit: str
    """`old`, `new` or `device`; `files` if the sides could not be put together."""
    outcome: Outcome

    @property
    def message(self) -> str:
        return self.outcome.message or self.outcome.status


@dataclass
class Duel:
    """One case's two sides, and what has been learnt of them so far."""

    label: str
    sides: tuple[Contender, ...] = ()
    """Old and new."""
    ratios: list[float] = field(default_factory=list)
    verdict: Verdict = "undecided"
    ratio: Estimate | None = None
    mishap: Mishap | None = None
    member: str | None = None
    is_over: bool = False


def settle(visit: Visit, duels: Sequence[Duel], cases: int, rules: Rules) -> None:
    """Under one taking of the lock. `cases` verdicts share the risk of a false one."""
    for duel in duels:
        if not duel.is_over:  # Another board of its pool may have begun it.
            duel.ratios, duel.member = [], visit.device.member

    def deliver(duel: Duel, is_last: bool, result: SeriesResult) -> None:
        _take(duel, result)
        if duel.mishap is None:
            duel.ratio = verdicts.running_interval(duel.ratios, cases)
            duel.verdict = (verdicts.final_verdict if is_last else verdicts.clear_verdict)(
                duel.ratio, rules.threshold
            )
            duel.is_over = is_last or duel.verdict != "undecided"

    for number, share in enumerate(_HELPINGS, 1):
        sampling = Sampling(
            share * rules.budget_s,
            verdicts.fewest_rounds(cases) if number == 1 else number,
            quiet_rounds=0,
        )
        helping = [
            Series(
                f"rerunning {duel.label}",
                (duel.sides[0], replace(duel.sides[1], partner=0)),
                partial(deliver, duel, number == len(_HELPINGS)),
                sampling,
            )
            for duel in duels
            if not (duel.is_over or duel.mishap)
        ]
        visit.conduct(helping)


def _take(duel: Duel, result: SeriesResult) -> None:
    old, new = result.outcomes
    for name, outcome in (("new", new), ("old", old)):
        if outcome.status != "ok":
            duel.mishap = Mishap(name, outcome)
    if len(parts := sorted({each.part or "" for each in old.launches})) > 1:
        fact = f"it reports several benchmarks: {listed(parts, most=10)}."
        duel.mishap = Mishap("old", Outcome("skipped", f"{fact} Name one, as in -k FOLDER/NAME."))
    pairs = paired_launches(new.launches, old.launches)
    duel.ratios += [after.call_ns / before.call_ns for after, before in pairs]
    if not (duel.ratios or duel.mishap):
        duel.mishap = Mishap(
            "device", Outcome("invalid_output", "it sent no round with both sides.")
        )


def rules_of(threshold: str, budget_s: float | None, timeout_s: float | None) -> Rules:
    if budget_s is not None and not 0 < budget_s <= 86_400:
        raise InputError(f"--rerun-budget {budget_s:g}: give seconds above 0 and up to 86400.")
    return Rules(_share(threshold), budget_s or Rules.budget_s, Limits.from_timeout(timeout_s))


def _share(text: str) -> float:
    try:
        percent = float(text.removesuffix("%"))
    except ValueError:
        percent = math.nan
    if not 0 < percent < math.inf:
        raise InputError(f"--threshold {text}: give a percentage above 0, such as 5%.")
    if percent < 1 and not text.endswith("%"):
        raise InputError(
            f"--threshold {text} could mean two things. Write {percent:g}% or {100 * percent:g}%."
        )
    return percent / 100

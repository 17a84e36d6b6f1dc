"""Old against new, now, in paired rounds: sampled in growing helpings until each is decided."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial

from orchestrator.devices.jobs import Contender, Limits, Sampling, Series, SeriesResult
from orchestrator.devices.lab import visit_all
from orchestrator.results.statistics import paired_launches
from orchestrator.schema.base import Estimate
from orchestrator.schema.errors import BuildError, StoreError
from orchestrator.schema.events import Listener
from orchestrator.schema.inventory import Device
from orchestrator.schema.results import DeviceRecord, Status
from orchestrator.tracking.compare.models import Verdict
from orchestrator.tracking.compare.verdicts import (
    clear_verdict,
    fewest_rounds,
    final_verdict,
    running_interval,
)

# Shares of the budget. Each helping doubles what was sampled before it.
_HELPINGS = (1 / 32, 1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2)
_LINKERS = 4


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
    status: Status
    message: str


@dataclass
class Duel:
    """One case's two sides, and what has been learnt of them so far."""

    label: str
    device: Device
    sides: Callable[[DeviceRecord], tuple[Contender, Contender]]
    """Old and new, for the device as just probed. An error other than the build's or the
    store's fails the whole device."""
    ratios: list[float] = field(default_factory=list)
    verdict: Verdict = "undecided"
    ratio: Estimate | None = None
    mishap: Mishap | None = None

    @property
    def is_open(self) -> bool:
        return self.verdict == "undecided" and self.mishap is None


def settle(duels: Sequence[Duel], cases: int, rules: Rules, listen: Listener) -> None:
    """`cases` is the number of verdicts that share the risk of a false one."""
    for number, share in enumerate(_HELPINGS, 1):
        if not (open_duels := [duel for duel in duels if duel.is_open]):
            return
        least = fewest_rounds(cases) if number == 1 else number
        _sample(open_duels, Sampling(share * rules.budget_s, least), rules.limits, listen)
        judge = final_verdict if number == len(_HELPINGS) else clear_verdict
        for duel in open_duels:
            if duel.mishap is None:
                duel.ratio = running_interval(duel.ratios, cases)
                duel.verdict = judge(duel.ratio, rules.threshold)


def _sample(duels: list[Duel], sampling: Sampling, limits: Limits, listen: Listener) -> None:
    answered: set[int] = set()

    def deliver(duel: Duel, result: SeriesResult) -> None:
        answered.add(id(duel))
        _take(duel, result)

    def series(record: DeviceRecord, duel: Duel) -> Series | None:
        try:
            old, new = duel.sides(record)
        except (BuildError, StoreError) as error:
            duel.mishap = Mishap("files", "build_failed", str(error))
            return None
        contenders = old, replace(new, partner=0)
        return Series(f"rerunning {duel.label}", contenders, partial(deliver, duel), sampling)

    def prepare(record: DeviceRecord) -> list[Series]:
        own = [duel for duel in duels if duel.device.name == record.name]
        with ThreadPoolExecutor(_LINKERS) as pool:
            return [job for job in pool.map(partial(series, record), own) if job]

    devices = list({duel.device.name: duel.device for duel in duels}.values())
    failures = visit_all(devices, prepare, "rerun", limits, listen)
    for duel in duels:
        if (failure := failures.get(duel.device.name)) and id(duel) not in answered:
            duel.mishap = duel.mishap or Mishap("device", failure.status, failure.message)


def _take(duel: Duel, result: SeriesResult) -> None:
    old, new = result.outcomes
    for name, outcome in (("new", new), ("old", old)):
        if outcome.status != "ok":
            duel.mishap = Mishap(name, outcome.status, outcome.message or outcome.status)
    pairs = paired_launches(new.launches, old.launches)
    duel.ratios += [after.call_ns / before.call_ns for after, before in pairs]
    if not (duel.ratios or duel.mishap):
        duel.mishap = Mishap("device", "invalid_output", "it sent no round with both sides.")

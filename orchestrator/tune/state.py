"""What a search knows so far, from its trials and heats."""

from bisect import insort

from orchestrator.results.statistics import paired_ratio, time_of
from orchestrator.tune.models import End, TimedSeries, Trial, TrialResult

DEFAULTS = 0
"""Their trial's number."""
CLEAR_LOSS = 1.15
"""A candidate that is this much slower than the leader in its first rounds gets no more."""


class SearchState:
    """A device's speed drifts during a search, so the launches' own times cannot be compared.

    A trial's cost is its paired ratio to the leader, times the leader's cost. Its estimated time is
    that on a scale which all heats together give.
    """

    def __init__(self) -> None:
        self.trials: list[Trial] = []
        self.series: list[TimedSeries] = []
        self.end: End | None = None
        self.at_s = 0.0
        self.failures: dict[int, TrialResult] = {}
        self.leader: int | None = None
        self.leads: list[tuple[float, int]] = []
        """When the lead changed, and to which trial."""
        self.screened: list[tuple[float, int]] = []
        """When each was first timed."""
        self._costs: dict[int, float] = {}
        self._scales_ns: list[float] = []
        self._raced: set[int] = set()
        self._first_with: dict[str, int] = {}

    def add(self, entry: Trial | TimedSeries | End) -> None:
        self.at_s = entry.at_s
        if isinstance(entry, End):
            self.end = entry
        elif isinstance(entry, TimedSeries):
            self._add_heat(entry)
        else:
            number = len(self.trials)
            self.trials.append(entry)
            if entry.code:
                self._first_with.setdefault(entry.code, number)
            else:
                self.failures[number] = TrialResult(
                    trial=number, status=entry.status, message=entry.message
                )

    def original(self, number: int) -> int:
        """The first trial with its code, which alone is measured."""
        return self._first_with.get(self.trials[number].code or "", number)

    def ns_of(self, number: int) -> float | None:
        cost = self._costs.get(self.original(number))
        return cost and cost * self._scales_ns[(len(self._scales_ns) - 1) // 2]

    def failure_of(self, number: int) -> TrialResult | None:
        return self.failures.get(self.original(number))

    @property
    def waiting(self) -> list[int]:
        """Built, and not yet timed."""
        return [
            n for n in self._first_with.values() if n not in self._costs and n not in self.failures
        ]

    @property
    def ranking(self) -> list[int]:
        return sorted(self._costs, key=self._costs.__getitem__)

    @property
    def promising(self) -> list[int]:
        """Near the leader after a few rounds, and not yet raced against it."""
        if self.leader is None:
            return []
        limit = CLEAR_LOSS * self._costs[self.leader]
        return [n for n in self.ranking if n not in self._raced and self._costs[n] < limit]

    def last(self, stage: str) -> TimedSeries | None:
        return next((heat for heat in reversed(self.series) if heat.stage == stage), None)

    def _add_heat(self, heat: TimedSeries) -> None:
        self.series.append(heat)
        for lane in heat.results:
            if lane.trial >= len(self.trials):
                raise LookupError(lane.trial)
            if lane.status != "ok":
                self.failures[lane.trial] = lane
                self._costs.pop(lane.trial, None)
        good = [lane for lane in heat.results if lane.trial not in self.failures and lane.launches]
        if good and heat.stage in ("screen", "race"):
            self._rate(good, heat)
        if self._costs:
            raced = [number for number in self.ranking if number in self._raced]
            leader = (raced or self.ranking)[0]
            self._raced.add(leader)
            if leader != self.leader:
                self.leads.append((heat.at_s, leader))
        self.leader = leader if self._costs else None

    def _rate(self, lanes: list[TrialResult], heat: TimedSeries) -> None:
        anchor, *others = lanes
        self.screened += [
            (heat.at_s, each.trial) for each in lanes if each.trial not in self._costs
        ]
        anchor_ns = time_of(anchor.launches).value
        scales = self._scales_ns or [anchor_ns]
        cost = self._costs.setdefault(anchor.trial, anchor_ns / scales[len(scales) // 2])
        insort(self._scales_ns, anchor_ns / cost)
        if self.leader is None:
            self._raced.add(anchor.trial)
        for lane in others:
            ratio = paired_ratio(lane.launches, anchor.launches)
            if heat.stage == "race" and ratio:
                self._costs[lane.trial] = cost * ratio.value
                self._raced.add(lane.trial)
            else:
                # Noise only adds time, so of a few rounds the best says the most.
                self._costs[lane.trial] = cost * _least(lane) / _least(anchor)


def _least(lane: TrialResult) -> float:
    return min(launch.call_ns for launch in lane.launches)

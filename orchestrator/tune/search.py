"""One search on one device: screen every candidate, race the good ones, and prove the winner."""

import time
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass, replace
from functools import partial

from orchestrator.devices.jobs import Outcome, Sampling, Series, SeriesResult, outcome_of_error
from orchestrator.devices.visit import Visit
from orchestrator.display import units
from orchestrator.kinds.benchmark import Built
from orchestrator.results.statistics import MIN_ROUNDS
from orchestrator.schema.base import Params, params_text
from orchestrator.schema.build import Target
from orchestrator.schema.errors import BuildError, InputError, UnsupportedBuildError
from orchestrator.schema.events import Listener, Progress
from orchestrator.system.operation import workers
from orchestrator.tune.candidates import Task, code_of
from orchestrator.tune.journal import Journal
from orchestrator.tune.models import End, Stage, TimedSeries, Trial, TrialResult
from orchestrator.tune.proposals import Known, Proposer
from orchestrator.tune.result import challenger_of, times_of
from orchestrator.tune.state import DEFAULTS

_BATCH = 4
_FINALISTS = 5
_ROUNDS: dict[Stage, int] = {"screen": 2, "race": 6, "final": 20, "fresh": 40}
_LAST_HEATS_SHARE = 0.2
"""Of the budget. They get fewer rounds where they would take more."""
# A candidate that takes ten times as long as the defaults is not worth waiting for.
_PATIENCE, _LEAST_TIMEOUT_S = 10, 2.0

Batch = list[tuple[Params, Built | Outcome]]


@dataclass(frozen=True)
class SearchOptions:
    budget_s: float | None
    trials: int | None
    seed: int


@dataclass
class Search:
    task: Task
    visit: Visit
    target: Target
    journal: Journal
    options: SearchOptions
    roof_ns: float | None
    builders: Executor
    listen: Listener

    def __post_init__(self) -> None:
        self._state = self.journal.state
        self._origin = time.monotonic() - self._state.at_s
        self._proposer = Proposer(
            self.task.axes, self.task.admits, self.options.seed, self.options.trials
        )
        self._asked = len(self._state.trials)
        self._builds: dict[object, Built] = {}

    def run(self, hints: Iterable[Params]) -> None:
        """`hints` are tried first, if the space has them."""
        state = self._state
        for values in (self.task.defaults, *(trial.values for trial in state.trials)):
            self._proposer.take(values)
        if not state.trials:
            self._asked = 1
            self._record([(self.task.defaults, self._attempt(self.task.defaults))])
        self._step()
        if not state.last("final"):
            self._explore(list(hints))
            self._finish_waiting()
            self._final()
        if not state.last("fresh"):
            self._fresh()
        is_exhaustive = self._proposer.is_exhausted and self._asked == len(state.trials)
        self.journal.add(End(at_s=self._now(), roof_ns=self.roof_ns, is_exhaustive=is_exhaustive))

    def _explore(self, hints: list[Params]) -> None:
        """The next batch is built while the device times this one, unless they share a machine."""
        is_ahead = self.visit.device.transport != "local"
        with workers(1) as ahead:

            def prepare() -> Future[Batch]:
                return ahead.submit(self._prepare, hints, times_of(self._state))

            coming = prepare() if self._has_time() else None
            while coming and (batch := coming.result()):
                self._record(batch)
                coming = prepare() if is_ahead and self._has_time() else None
                self._step()
                if not is_ahead and self._has_time():
                    coming = prepare()

    def _prepare(self, hints: list[Params], known: Known) -> Batch:
        room = min(_BATCH, (self.options.trials or self._asked + _BATCH) - self._asked)
        points: list[Params] = []
        while hints and len(points) < room:
            if self._proposer.offers(hint := hints.pop(0)):
                self._proposer.take(hint)
                points.append(hint)
        points += self._proposer.propose(room - len(points), known)
        self._asked += len(points)
        return list(zip(points, self.builders.map(self._attempt, points), strict=True))

    def _attempt(self, values: Params) -> Built | Outcome:
        try:
            return self._built(values)
        except (BuildError, InputError) as error:
            if isinstance(error, UnsupportedBuildError) and values == self.task.defaults:
                raise
            return outcome_of_error(error)

    def _built(self, values: Params) -> Built:
        if (key := tuple(values.values())) not in self._builds:
            self._builds[key] = self.task.build(values, self.target)
        return self._builds[key]

    def _record(self, batch: Batch) -> None:
        self.journal.add(
            *(
                Trial(at_s=self._now(), values=values, code=code_of(made))
                if isinstance(made, Built)
                else Trial(
                    at_s=self._now(), values=values, status=made.status, message=made.message
                )
                for values, made in batch
            )
        )

    def _step(self) -> None:
        """The last batch's best are raced and the new one is screened, in one round trip."""
        state = self._state
        leader = [] if state.leader is None else [state.leader]
        heats: dict[Stage, list[int]] = {
            "race": state.promising[: 2 * _BATCH],
            "screen": state.waiting,
        }
        self._conduct([(s, [*leader, *own], _ROUNDS[s]) for s, own in heats.items() if own])

    def _finish_waiting(self) -> None:
        if self._state.promising or self._state.waiting:
            self._step()

    def _final(self) -> None:
        finalists = self._state.ranking[:_FINALISTS]
        if len(finalists) > 1:
            self._conduct([("final", finalists, self._last_rounds("final"))])

    def _fresh(self) -> None:
        """The search chose its winner for being lucky too, so its times cannot be reported."""
        while (winner := challenger_of(self._state)) is not None:
            rivals = [] if DEFAULTS in self._state.failures else [DEFAULTS]
            lanes = list(dict.fromkeys([*rivals, winner]))
            self._conduct([("fresh", lanes, self._last_rounds("fresh"))])
            if winner not in self._state.failures:
                return

    def _conduct(self, heats: Sequence[tuple[Stage, list[int], int]]) -> None:
        trials, jobs = self._state.trials, []
        for stage, numbers, rounds in heats:
            builds = [self._built(trials[number].values) for number in numbers]
            contenders = (
                replace(b.contender, partner=0 if at else None) for at, b in enumerate(builds)
            )
            deliver = partial(self._deliver, stage, numbers)
            sampling = Sampling(min_rounds=rounds, max_rounds=rounds)
            jobs.append(Series("", tuple(contenders), deliver, sampling, self._timeout_s()))
        self._tell()
        self.visit.conduct(jobs)

    def _deliver(self, stage: Stage, numbers: list[int], result: SeriesResult) -> None:
        lanes = tuple(map(_lane, numbers, result.outcomes))
        self.journal.add(
            TimedSeries(at_s=self._now(), stage=stage, seconds=result.seconds, results=lanes)
        )

    def _now(self) -> float:
        return time.monotonic() - self._origin

    def _launch_s(self) -> float:
        """What a launch of the leader costs the device, at most."""
        costs = (
            heat.seconds / sum(1 + len(lane.launches) for lane in heat.results)
            for heat in self._state.series
        )
        return min(costs, default=0.0) or 1e-3

    def _last_rounds(self, stage: Stage) -> int:
        budget_s = self.options.budget_s
        full_s = self._launch_s() * (_FINALISTS * _ROUNDS["final"] + 2 * _ROUNDS["fresh"])
        share = min(1.0, _LAST_HEATS_SHARE * budget_s / full_s) if budget_s else 1.0
        return max(MIN_ROUNDS + 2 * (stage == "fresh"), round(share * _ROUNDS[stage]))

    def _has_time(self) -> bool:
        launches = _FINALISTS * self._last_rounds("final") + 2 * self._last_rounds("fresh")
        batch_s = self._now() * _BATCH / max(len(self._state.trials), _BATCH)
        needed_s = self._now() + 1.3 * launches * self._launch_s() + batch_s
        is_first = len(self._state.trials) == 1
        return is_first or not self.options.budget_s or needed_s < self.options.budget_s

    def _timeout_s(self) -> float | None:
        first = next(iter(self._state.series), None)
        is_sound = first and all(lane.status == "ok" for lane in first.results)
        return max(_LEAST_TIMEOUT_S, _PATIENCE * first.seconds) if first and is_sound else None

    def _tell(self) -> None:
        state, budget_s = self._state, self.options.budget_s
        stage = f"tuning {self.task.label}"
        if state.leader is not None and (ns := state.ns_of(state.leader)):
            roof = f", {units.percent(self.roof_ns / ns)} of roof" if self.roof_ns else ""
            values = params_text(state.trials[state.leader].values)
            stage = f"best so far {units.duration(ns)}{roof}: {values}"
        done, total = len(state.trials), self.options.trials or self._proposer.size
        if budget_s and not (total and done / total > self._now() / budget_s):
            done, total = round(min(self._now(), budget_s)), round(budget_s)
        self.listen(Progress(self.visit.device.label, stage, min(done, total or done), total))


def _lane(number: int, outcome: Outcome) -> TrialResult:
    if len(parts := dict.fromkeys(launch.part for launch in outcome.launches)) > 1:
        raise InputError(
            f"It reports several benchmarks: {units.listed([*map(str, parts)])}. "
            "Tune one of them, with -k FOLDER/NAME."
        )
    return TrialResult(
        trial=number,
        status=outcome.status,
        message=outcome.message,
        launches=outcome.launches,
        is_checked=not (outcome.check and outcome.check.unchecked),
    )

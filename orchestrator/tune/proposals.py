"""Which points to try next. Optuna's TPE suggests them, unless all of them can be tried."""

import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice, product
from math import log, prod

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution

from orchestrator.schema.base import Params
from orchestrator.workspace.params.space import Axes

SMALL_SPACE = 64
"""Up to so many points are all tried, if the budget allows."""
_MOST_TO_LIST = 20_000
_DRAWS = 2_000
_AT_RANDOM_FIRST = 8
# TPE's cost grows with its history, so it is told of the best and of the latest.
_TPE_HISTORY = 60

Indices = tuple[int, ...]
"""A point, as the index of each of its values."""
Known = Sequence[tuple[Params, float | None]]
"""Points with their times. None is a failure."""

optuna.logging.set_verbosity(optuna.logging.ERROR)


class Proposer:
    """Proposes points that meet the conditions, and none twice."""

    def __init__(
        self, axes: Axes, admits: Callable[[Params], bool], seed: int, most: int | None = None
    ) -> None:
        """`most` is the number of trials, if that is limited."""
        self._axes, self._admits, self._random = axes, admits, random.Random(seed)
        self._sizes = [len(values) for values in axes.values()]
        self._taken: set[Indices | None] = set()
        self._listed: list[Indices] | None = None
        if prod(self._sizes) <= _MOST_TO_LIST:
            self._listed = list(filter(self._is_free, product(*map(range, self._sizes))))
            self._random.shuffle(self._listed)
        self.size = None if self._listed is None else len(self._listed)
        self._tries_all = self.size is not None and self.size <= (most or SMALL_SPACE)

    @property
    def is_exhausted(self) -> bool:
        """Whether every point is known to have been taken."""
        return self._listed is not None and self._taken.issuperset(self._listed)

    def take(self, values: Params) -> None:
        """Marks a point as tried."""
        self._taken.add(_indices_of(values, self._axes))

    def offers(self, values: Params) -> bool:
        """Whether a point is in the space, meets the conditions and has not been taken."""
        point = _indices_of(values, self._axes)
        return point is not None and self._is_free(point)

    def propose(self, count: int, known: Known) -> list[Params]:
        """Takes and returns `count` new points, or fewer if no more can be found."""
        scores = _scores(known, self._axes)
        sources = [self._at_random()]
        if not self._tries_all and len(scores) >= _AT_RANDOM_FIRST:
            # TPE finds the region, and single steps from the best points find its peak.
            sources = [
                self._suggested(scores),
                self._neighbours(sorted(scores, key=scores.__getitem__)),
            ]
        chosen = []
        for turn in range(count):
            points = chain(sources[turn % len(sources)], self._at_random())
            if (point := next(filter(self._is_free, points), None)) is not None:
                self._taken.add(point)
                chosen.append(self._values(point))
        return chosen

    def _values(self, point: Indices) -> Params:
        return {name: own[at] for (name, own), at in zip(self._axes.items(), point, strict=True)}

    def _is_free(self, point: Indices) -> bool:
        return point not in self._taken and self._admits(self._values(point))

    def _at_random(self) -> Iterator[Indices]:
        if self._listed is not None:
            return iter(self._listed)
        return (tuple(map(self._random.randrange, self._sizes)) for _ in range(_DRAWS))

    def _suggested(self, scores: Mapping[Indices, float]) -> Iterator[Indices]:
        """Yields TPE's suggestions, and a free neighbour after each that cannot be tried."""
        best = sorted(scores, key=scores.__getitem__)[:_TPE_HISTORY]
        kept = {point: scores[point] for point in (*[*scores][-_TPE_HISTORY:], *best)}
        sampler = optuna.samplers.TPESampler(
            n_startup_trials=0, multivariate=True, seed=self._random.getrandbits(32)
        )
        study, distributions = _study(kept, self._axes, sampler), _distributions(self._axes)
        for _ in range(4):
            point = tuple(map(study.ask(distributions).params.__getitem__, self._axes))
            yield point
            if point in self._taken or not self._is_free(point):
                yield from islice(filter(self._is_free, self._neighbours([point])), 1)

    def _neighbours(self, points: Iterable[Indices]) -> Iterator[Indices]:
        """Yields, for each point in turn, those that differ from it by one step in one param."""
        for point in points:
            steps = [
                (*point[:axis], at, *point[axis + 1 :])
                for axis, values in enumerate(self._axes.values())
                for at in (
                    (point[axis] - 1, point[axis] + 1)
                    if _is_ordered(values)
                    else range(len(values))
                )
                if 0 <= at < len(values)
            ]
            self._random.shuffle(steps)
            yield from steps


def importances(known: Known, axes: Axes) -> dict[str, float]:
    """Returns each param's share in what sets the best points apart, by PED-ANOVA, sorted."""
    scores = _scores(known, axes)
    varied = [name for at, name in enumerate(axes) if len({point[at] for point in scores}) > 1]
    if len(varied) < 2 or len(scores) < _AT_RANDOM_FIRST or len(set(scores.values())) < 2:
        return {}
    evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.25)
    study = _study(scores, axes, None)
    return optuna.importance.get_param_importances(study, evaluator=evaluator, params=varied)


def _scores(known: Known, axes: Axes) -> dict[Indices, float]:
    """Returns the logarithm of each point's time. A failure counts as worse than any time."""
    worst = 2 * max((ns for _, ns in known if ns), default=1)
    points = ((_indices_of(values, axes), ns) for values, ns in known)
    return {point: log(ns or worst) for point, ns in points if point is not None}


def _study(
    scores: Mapping[Indices, float], axes: Axes, sampler: optuna.samplers.BaseSampler | None
) -> optuna.Study:
    study, distributions = optuna.create_study(sampler=sampler), _distributions(axes)
    study.add_trials(
        optuna.trial.create_trial(
            params=dict(zip(axes, point, strict=True)), distributions=distributions, value=score
        )
        for point, score in scores.items()
    )
    return study


def _distributions(axes: Axes) -> dict[str, BaseDistribution]:
    return {
        name: IntDistribution(0, len(values) - 1)
        if _is_ordered(values)
        else CategoricalDistribution(range(len(values)))
        for name, values in axes.items()
    }


def _is_ordered(values: Sequence[object]) -> bool:
    return len(values) > 2 and not any(isinstance(value, str) for value in values)


def _indices_of(values: Params, axes: Axes) -> Indices | None:
    """Returns a point's indices, or None if it is outside the space, as the defaults may be."""
    try:
        return tuple(own.index(values[name]) for name, own in axes.items())
    except (ValueError, KeyError):
        return None

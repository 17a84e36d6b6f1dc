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
_REMEMBERED = 60

Place = tuple[int, ...]
"""A point, as the index of each of its values."""
Known = Sequence[tuple[Params, float | None]]
"""Points with their times. None is a failure."""

optuna.logging.set_verbosity(optuna.logging.ERROR)


class Proposer:
    def __init__(
        self, axes: Axes, admits: Callable[[Params], bool], seed: int, most: int | None = None
    ) -> None:
        """`most` is the number of trials, if that is limited."""
        self._axes, self._admits, self._random = axes, admits, random.Random(seed)
        self._sizes = [len(values) for values in axes.values()]
        self._taken: set[Place | None] = set()
        self._listed: list[Place] | None = None
        if prod(self._sizes) <= _MOST_TO_LIST:
            self._listed = list(filter(self._is_free, product(*map(range, self._sizes))))
            self._random.shuffle(self._listed)
        self.size = None if self._listed is None else len(self._listed)
        self._tries_all = self.size is not None and self.size <= (most or SMALL_SPACE)

    @property
    def is_exhausted(self) -> bool:
        return self._listed is not None and self._taken.issuperset(self._listed)

    def take(self, values: Params) -> None:
        self._taken.add(_place_of(values, self._axes))

    def offers(self, values: Params) -> bool:
        place = _place_of(values, self._axes)
        return place is not None and self._is_free(place)

    def propose(self, count: int, known: Known) -> list[Params]:
        """Each is new and allowed. There are fewer only if no more can be found."""
        scores = _scores(known, self._axes)
        sources = [self._at_random()]
        if not self._tries_all and len(scores) >= _AT_RANDOM_FIRST:
            # TPE finds the region, and single steps from the best points find its peak.
            sources = [
                self._suggested(scores),
                self._beside(sorted(scores, key=scores.__getitem__)),
            ]
        chosen = []
        for turn in range(count):
            places = chain(sources[turn % len(sources)], self._at_random())
            if (place := next(filter(self._is_free, places), None)) is not None:
                self._taken.add(place)
                chosen.append(self._values(place))
        return chosen

    def _values(self, place: Place) -> Params:
        return {name: own[at] for (name, own), at in zip(self._axes.items(), place, strict=True)}

    def _is_free(self, place: Place) -> bool:
        return place not in self._taken and self._admits(self._values(place))

    def _at_random(self) -> Iterator[Place]:
        if self._listed is not None:
            return iter(self._listed)
        return (tuple(map(self._random.randrange, self._sizes)) for _ in range(_DRAWS))

    def _suggested(self, scores: Mapping[Place, float]) -> Iterator[Place]:
        best = sorted(scores, key=scores.__getitem__)[:_REMEMBERED]
        kept = {place: scores[place] for place in (*[*scores][-_REMEMBERED:], *best)}
        sampler = optuna.samplers.TPESampler(
            n_startup_trials=0, multivariate=True, seed=self._random.getrandbits(32)
        )
        study, distributions = _study(kept, self._axes, sampler), _distributions(self._axes)
        for _ in range(4):
            place = tuple(map(study.ask(distributions).params.__getitem__, self._axes))
            yield place
            if place in self._taken or not self._is_free(place):
                yield from islice(filter(self._is_free, self._beside([place])), 1)

    def _beside(self, places: Iterable[Place]) -> Iterator[Place]:
        for place in places:
            steps = [
                (*place[:axis], at, *place[axis + 1 :])
                for axis, values in enumerate(self._axes.values())
                for at in (
                    (place[axis] - 1, place[axis] + 1)
                    if _is_ordered(values)
                    else range(len(values))
                )
                if 0 <= at < len(values)
            ]
            self._random.shuffle(steps)
            yield from steps


def importances(known: Known, axes: Axes) -> dict[str, float]:
    """Each param's share in what sets the best points apart, by PED-ANOVA. Greatest first."""
    scores = _scores(known, axes)
    varied = [name for at, name in enumerate(axes) if len({place[at] for place in scores}) > 1]
    if len(varied) < 2 or len(scores) < _AT_RANDOM_FIRST or len(set(scores.values())) < 2:
        return {}
    evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.25)
    study = _study(scores, axes, None)
    return optuna.importance.get_param_importances(study, evaluator=evaluator, params=varied)


def _scores(known: Known, axes: Axes) -> dict[Place, float]:
    """A failure counts as worse than any time."""
    worst = 2 * max((ns for _, ns in known if ns), default=1)
    places = ((_place_of(values, axes), ns) for values, ns in known)
    return {place: log(ns or worst) for place, ns in places if place is not None}


def _study(
    scores: Mapping[Place, float], axes: Axes, sampler: optuna.samplers.BaseSampler | None
) -> optuna.Study:
    study, distributions = optuna.create_study(sampler=sampler), _distributions(axes)
    study.add_trials(
        optuna.trial.create_trial(
            params=dict(zip(axes, place, strict=True)), distributions=distributions, value=score
        )
        for place, score in scores.items()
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


def _place_of(values: Params, axes: Axes) -> Place | None:
    """None for a point outside the space, as the defaults may be."""
    try:
        return tuple(own.index(values[name]) for name, own in axes.items())
    except (ValueError, KeyError):
        return None

"""From a search's state to its row."""

from collections import Counter
from collections.abc import Mapping

from orchestrator.display import units
from orchestrator.results.statistics import paired_ratio, time_of
from orchestrator.schema.base import Estimate, Params, params_text
from orchestrator.tune.journal import Journal
from orchestrator.tune.models import Result, TimedSeries, TrialResult
from orchestrator.tune.state import DEFAULTS, SearchState

LEAST_GAIN = 1.03
"""As for `orch compare`. Where code happens to lie moves a time by nearly this much."""


def times_of(state: SearchState) -> list[tuple[Params, float | None]]:
    """Each point that has a time, or has failed."""
    return [
        (trial.values, state.ns_of(number))
        for number, trial in enumerate(state.trials)
        if state.ns_of(number) or state.failure_of(number)
    ]


def challenger_of(state: SearchState) -> int | None:
    """The winner of the final, unless it has failed since."""
    final = state.last("final")
    lanes = [lane for lane in final.results if lane.trial not in state.failures] if final else []
    if not lanes:
        return state.leader

    def ratio(lane: TrialResult) -> float:
        paired = paired_ratio(lane.launches, lanes[0].launches)
        return paired.value if paired else float("inf")

    return min(lanes, key=ratio).trial


def result_of(journal: Journal) -> Result:
    state, end = journal.state, journal.state.end
    numbers = range(len(state.trials))
    row = Result(
        **dict(journal.start.case),
        status="ok",
        trials=len(numbers),
        failed=sum(bool(state.failure_of(number)) for number in numbers),
        identical=sum(state.original(number) != number for number in numbers),
        exhaustive=bool(end and end.is_exhaustive),
        seconds=state.at_s,
        measuring_seconds=sum(heat.seconds for heat in state.series),
    )
    fresh = state.last("fresh")
    found: Mapping[str, object]
    if not end:
        found = {"status": "interrupted", "message": "To go on, give the same command again."}
    elif fresh and fresh.results[-1].status == "ok":
        found = _judged(state, fresh, end.roof_ns)
    else:
        first = state.failures[DEFAULTS]
        found = {
            "status": first.status,
            "message": f"No candidate worked. The defaults: {first.message}",
        }
    return row.model_copy(update=found)


def failures_of(state: SearchState) -> list[tuple[int, Params, TrialResult]]:
    """For each status: how many trials ended so, and the first of them."""
    failed = [
        (trial.values, lane)
        for number, trial in enumerate(state.trials)
        if (lane := state.failure_of(number))
    ]
    counts = Counter(lane.status for _, lane in failed)
    return [
        (count, *next(each for each in failed if each[1].status == status))
        for status, count in counts.items()
    ]


def _judged(state: SearchState, fresh: TimedSeries, roof_ns: float | None) -> dict[str, object]:
    defaults, winner = fresh.results[0], fresh.results[-1]
    gain, message = paired_ratio(defaults.launches, winner.launches), None
    if failure := state.failures.get(DEFAULTS):
        gain, message = None, f"The defaults fail, so there is no speed-up: {failure.message}"
    elif not (gain and gain.low and gain.low > 1 and gain.value >= LEAST_GAIN):
        message = "Nothing beat the defaults."
        if gain and winner.trial != DEFAULTS:
            message += (
                f" The best of the search, {params_text(state.trials[winner.trial].values)}, "
                f"was {units.ratio(gain.value)} {units.margin(*gain)} as fast in a fresh run; a "
                f"win takes {units.ratio(LEAST_GAIN)}, and an interval above 1."
            )
        winner, gain = defaults, Estimate(1.0, 1.0, 1.0)
    median_ns = time_of(winner.launches).value
    return {
        "message": message,
        "best": state.trials[winner.trial].values,
        "median_ns": median_ns,
        "default_ns": None if failure else time_of(defaults.launches).value,
        **dict(zip(("speedup", "speedup_low", "speedup_high"), gain or (), strict=False)),
        "beats_defaults": winner.trial != DEFAULTS,
        "efficiency": roof_ns / median_ns if roof_ns else None,
        "checked": winner.is_checked,
    }

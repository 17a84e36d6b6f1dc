"""Validates what a device sent for one job, and makes an outcome of each entry's launches."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from pydantic import ValidationError

from orchestrator.devices.conductor.failures import (
    failed_ending,
    first_line,
    first_problem,
    wrong_answer,
)
from orchestrator.devices.conductor.messages import CHECK_ROUND, Launched, Record, Spoiled, Timing
from orchestrator.devices.conductor.plan import oracles_of
from orchestrator.devices.jobs import Commands, Contender, Outcome, Series
from orchestrator.schema.results import Health, Launch

# Below this many clock steps in a timed stretch, reading the clock adds over 1%.
_FEW_CLOCK_STEPS = 100


@dataclass
class Transcript:
    """The events of one job."""

    token: str
    timeout_s: float
    launches: dict[int, list[Launched]] = field(default_factory=dict)
    health: list[Health] = field(default_factory=list)
    spoiled: list[Spoiled] = field(default_factory=list)


def command_outcomes(job: Commands, transcript: Transcript) -> list[Outcome]:
    return [_once(transcript, entry) for entry in range(len(job.arguments))]


def series_outcomes(series: Series, transcript: Transcript) -> tuple[Outcome, ...]:
    oracles = oracles_of(series)
    outcomes = []
    for entry, contender in enumerate(series.contenders, start=len(oracles)):
        oracle = contender.oracle and _oracle(
            transcript, oracles.index(contender.oracle), contender
        )
        if not oracle or oracle.status == "ok":
            outcomes.append(_timed(transcript, entry, contender))
        elif contender.executable == contender.oracle:
            outcomes.append(oracle)
        else:
            cause = f"there is no reference, and opt0_llc0 failed: {oracle.message}"
            outcomes.append(Outcome("skipped", f"cannot be checked: {cause}"))
    return tuple(outcomes)


def _once(transcript: Transcript, entry: int) -> Outcome:
    if not (launches := transcript.launches.get(entry)):
        return Outcome("invalid_output", "the device did not report on it.")
    return failed_ending(launches[0], transcript.timeout_s) or Outcome("ok", launches[0].record)


def _oracle(transcript: Transcript, entry: int, contender: Contender) -> Outcome:
    outcome = _once(transcript, entry)
    if outcome.status != "ok":
        return outcome
    record = _validate(transcript.launches[entry][0], "", contender)
    return record if isinstance(record, Outcome) else outcome


def _timed(transcript: Transcript, entry: int, contender: Contender) -> Outcome:
    """One bad launch fails the case: a kernel that is sometimes wrong is wrong."""
    reported = transcript.launches.get(entry, [])
    timings: dict[int, Timing] = {}
    for launch in reported:
        token = f"{transcript.token}.{entry}.{launch.round}"
        record = failed_ending(launch, transcript.timeout_s) or _validate(launch, token, contender)
        if isinstance(record, Outcome):
            return record
        if launch.round != CHECK_ROUND:
            if not record.timing:
                return Outcome("invalid_output", "its JSON has no times.")
            timings[launch.round] = record.timing
    if not timings:
        return Outcome("invalid_output", "the device sent no times for it.")
    launches = tuple(_launch(*each, transcript.spoiled) for each in timings.items())
    return Outcome("ok", None, _warnings(reported, list(timings.values())), launches)


def _validate(launch: Launched, token: str, contender: Contender) -> Record | Outcome:
    try:
        record = Record.model_validate_json(launch.record)
    except ValidationError as error:
        advice = "Check what the launcher, or the kernel, does to stdout"
        return Outcome("invalid_output", f"bad JSON ({first_problem(error)}). {advice}.")
    if record.token != token:
        return Outcome("invalid_output", "its JSON belongs to another run or launch.")
    if record.fault:
        return wrong_answer(record.fault, contender.layout)
    if launch.code:
        return Outcome("crashed", f"exited with status {launch.code} after printing its JSON.")
    return record


def _launch(round_number: int, timing: Timing, spoiled: Sequence[Spoiled]) -> Launch:
    reasons = (
        each.reason for each in spoiled if each.first_round <= round_number <= each.last_round
    )
    return Launch(
        round=round_number,
        calls=timing.calls,
        batch_ns=timing.batch_ns,
        cycles=timing.cycles,
        instructions=timing.instructions,
        spoiled=next(reasons, None),
    )


def _warnings(reported: Sequence[Launched], timings: Sequence[Timing]) -> tuple[str, ...]:
    warnings = []
    if chatter := next((launch.chatter for launch in reported if launch.chatter.strip()), None):
        warnings.append(
            f"It printed {first_line(chatter)}. If that was the kernel, printing is in its time."
        )
    first = timings[0]
    if first.calls_per_restore:
        stretch_ns = min(first.batch_ns) * first.calls_per_restore / first.calls
        if stretch_ns < _FEW_CLOCK_STEPS * first.clock_step_ns:
            warnings.append(
                f"Its inout values leave the ordinary range after {first.calls_per_restore} calls, "
                "so it was timed in stretches short enough for the clock's own cost to show. "
                "Try an `init` that keeps them in range."
            )
    return tuple(warnings)

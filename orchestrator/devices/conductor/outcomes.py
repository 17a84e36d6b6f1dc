"""Validates what a device sent for one job, and makes an outcome of each entry's launches."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from orchestrator.devices.conductor.failures import failed_ending, first_line
from orchestrator.devices.conductor.messages import CHECK_ROUND, Launched, Spoiled
from orchestrator.devices.conductor.plan import oracles_of
from orchestrator.devices.jobs import Commands, Contender, Outcome, Series
from orchestrator.schema.results import Health, Launch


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
        elif contender.oracle and contender.executable == contender.oracle.executable:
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
    return _read(transcript.launches[entry][0], "", contender)


def _timed(transcript: Transcript, entry: int, contender: Contender) -> Outcome:
    """One bad launch fails the case: a kernel that is sometimes wrong is wrong."""
    reported = transcript.launches.get(entry, [])
    rounds: dict[int, Outcome] = {}
    for launch in reported:
        token = f"{transcript.token}.{entry}.{launch.round}"
        outcome = failed_ending(launch, transcript.timeout_s) or _read(launch, token, contender)
        if outcome.status != "ok":
            return outcome
        if launch.round != CHECK_ROUND:
            if not outcome.launches:
                return Outcome("invalid_output", "its JSON has no times.")
            rounds[launch.round] = outcome
    if not rounds:
        return Outcome("invalid_output", "the device sent no times for it.")
    launches = tuple(_placed(each.launches[0], n, transcript.spoiled) for n, each in rounds.items())
    printed = [
        f"It printed {first_line(each.chatter)}. If that was the kernel, printing is in its time."
        for each in reported
        if each.chatter.strip()
    ]
    return Outcome("ok", None, (*printed[:1], *rounds[min(rounds)].warnings), launches)


def _read(launch: Launched, token: str, contender: Contender) -> Outcome:
    outcome = contender.read(launch.record, token)
    if outcome.status == "ok" and launch.code:
        return Outcome("crashed", f"exited with status {launch.code} after printing its JSON.")
    return outcome


def _placed(launch: Launch, round_number: int, spoiled: Sequence[Spoiled]) -> Launch:
    reasons = (
        each.reason for each in spoiled if each.first_round <= round_number <= each.last_round
    )
    return launch.model_copy(update={"round": round_number, "spoiled": next(reasons, None)})

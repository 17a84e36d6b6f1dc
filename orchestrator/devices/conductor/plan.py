"""Turns jobs into the conductor's plan, and lists the files that the plan needs."""

import secrets
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from orchestrator.devices.jobs import Commands, Job, Limits, Oracle, Series
from orchestrator.schema.layout import file_name
from orchestrator.system.files import sha256_of

# `--timeout` is the user's word on kernels; orch's own programs end by themselves.
_COMMAND_TIMEOUT_S = 120.0


@dataclass
class Plan:
    """The grammar of `lines` is in c/main.c."""

    token: str
    limits: Limits
    lines: list[str] = field(default_factory=list)
    files: dict[str, Path] = field(default_factory=dict)

    def add(self, job: Job) -> None:
        if isinstance(job, Commands):
            program = self.include(job.executable)
            self.lines += [" ".join(("once", f"./{program}", *words)) for words in job.arguments]
            self.lines.append(f"series {milliseconds(timeout_of(job, self.limits))} 0 0 0 0")
        else:
            self._add_series(job)

    def include(self, path: Path) -> str:
        """Returns the file's name on the device."""
        name = _name_by_content(path)
        self.files[name] = path
        return name

    def _add_series(self, series: Series) -> None:
        oracles = oracles_of(series)
        dumps = {oracle: f"{self.include(oracle.executable)}.{self.token}" for oracle in oracles}
        for oracle, dump in dumps.items():
            self.lines.append(f"once ./{self.include(oracle.executable)} --dump {dump}")
            self.lines += [f"scratch {dump}.{number}" for number in range(oracle.outputs)]
        sampling = series.sampling
        for contender in series.contenders:
            self.files |= contender.files
            partner = -1 if contender.partner is None else len(oracles) + contender.partner
            program = self.include(contender.executable)
            line = " ".join((f"timed {partner} ./{program}", *contender.arguments))
            if contender.oracle:
                line += f" --expect {dumps[contender.oracle]}"
            if sampling.fixed_calls:
                line += " --fixed {} {}".format(*sampling.fixed_calls)
            self.lines.append(line)
        self.lines.append(
            f"series {milliseconds(self.limits.timeout_s)} {milliseconds(sampling.budget_s)} "
            f"{sampling.min_rounds} {sampling.max_rounds} {secrets.randbits(63)}"
        )


def oracles_of(series: Series) -> list[Oracle]:
    """They are a series' first entries, before its contenders."""
    return list(dict.fromkeys(c.oracle for c in series.contenders if c.oracle))


def timeout_of(job: Job, limits: Limits) -> float:
    is_ours = isinstance(job, Commands)
    return max(limits.timeout_s, _COMMAND_TIMEOUT_S) if is_ours else limits.timeout_s


def milliseconds(seconds: float) -> int:
    return max(round(seconds * 1000), 1)


@cache
def _name_by_content(path: Path) -> str:
    """Built files never change under their path, and a hundred devices share them."""
    return file_name(sha256_of(path))

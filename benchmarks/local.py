"""Builds kernels and runs jobs on this machine as `orch run` does, but stores nothing."""

from collections.abc import Sequence

from orchestrator.devices.conductor.program import build_conductor
from orchestrator.devices.jobs import Job, Limits, Sampling, Series, SeriesResult
from orchestrator.devices.session import Session
from orchestrator.devices.targets import native_target, this_machine
from orchestrator.kinds.benchmark import Built, building
from orchestrator.runner.plan import make_plan
from orchestrator.schema.events import ignore
from orchestrator.schema.inventory import THIS_MACHINE
from orchestrator.schema.request import Request
from orchestrator.toolchain.cpus import settle_cpu
from orchestrator.toolchain.llvm import open_llvms


class LocalBench:
    def __init__(self) -> None:
        self.facts = this_machine()
        self.llvms = open_llvms(())
        self.native = native_target(self.facts)
        self.target = settle_cpu(self.native, self.llvms)
        self._conductor = build_conductor(self.target)
        self._visit = Session(THIS_MACHINE.devices[0], "bench", Limits(), ignore)
        self._visit.arrive()

    def build(self, request: Request) -> list[list[Built]]:
        """For each kernel and size, its variants."""
        plan = make_plan(request)
        llvms, target = open_llvms(plan.llvm_specs), self.native
        with building() as start:
            started = [
                [start((each, settle_cpu(target, own.own(llvms)))) for each in own.recipes(llvms)]
                for own in plan.benchmarks
            ]
            return [[future.result() for future in group] for group in started]

    def conduct(self, jobs: Sequence[Job]) -> None:
        self._visit.conduct(self._conductor, (), jobs)
        self._visit.release()

    def measure(self, groups: Sequence[Sequence[Built]], rounds: int) -> list[SeriesResult]:
        """Each group in paired rounds. A failure or a wrong answer ends the benchmark."""
        results: list[SeriesResult] = []
        sampling = Sampling(min_rounds=rounds, max_rounds=rounds)
        lineups = [tuple(built.contender for built in group) for group in groups]
        self.conduct([Series("", lineup, results.append, sampling) for lineup in lineups])
        for group, result in zip(groups, results, strict=True):
            for built, outcome in zip(group, result.outcomes, strict=True):
                if outcome.status != "ok":
                    raise RuntimeError(f"{name_of(built)}: {outcome.status}: {outcome.message}")
        return results


def name_of(built: Built) -> str:
    return f"{built.recipe.benchmark.label}, {built.recipe.variant.name}"

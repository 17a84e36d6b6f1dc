"""The jobs of a run on one device: its ceilings if unknown, then a series for each kernel."""

import shlex
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import partial

from orchestrator.ceilings.calibrate import calibration, ceilings_at_hand
from orchestrator.devices.jobs import Job, Outcome, Sampling, Series, SeriesResult
from orchestrator.devices.lab import status_of
from orchestrator.runner.builds import Builder, Built, Recipe
from orchestrator.runner.provenance import Archive
from orchestrator.runner.recorder import Recorder
from orchestrator.schema.errors import BuildError
from orchestrator.schema.events import Listener, Notice, Progress
from orchestrator.schema.results import DeviceRecord
from orchestrator.system.once import once_each
from orchestrator.toolchain.cpus import settle_cpu
from orchestrator.toolchain.llvm import Llvm

# An emulator's times mean nothing, so more rounds would only cost time.
_EMULATED_ROUNDS = 6
_USABLE_MEMORY = 0.8
_MIB = 1 << 20


@dataclass
class Workshop:
    """What the devices of a run share while their jobs are made."""

    recipes: Sequence[Sequence[Recipe]]
    """Grouped by kernel and size."""
    llvms: Sequence[Llvm]
    baseline: str
    sampling: Sampling
    builder: Builder
    archive: Archive
    listen: Listener
    without_counters: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._settled = once_each(partial(settle_cpu, llvms=self.llvms))

    def jobs_for(self, record: DeviceRecord, recorder: Recorder) -> list[Job]:
        at_hand = ceilings_at_hand(record)
        target = self._settled(record.target)
        record = record.model_copy(
            update={"target": target, "ceilings": at_hand or record.ceilings}
        )
        recorder.save_device(record)
        started = [
            [(r, self.builder.start(r, target)) for r in self._needed(group, record, recorder)]
            for group in self.recipes
        ]
        groups = self._finish_builds(started, record.name, recorder)
        jobs: list[Job] = [
            self._series(group, record, recorder)
            for group in groups
            if any(recorder.awaits(built.recipe) for built in group)
        ]
        if jobs and not (at_hand or record.emulated):
            jobs.insert(0, self._calibration(record, recorder))
        return jobs

    def _needed(
        self, group: Sequence[Recipe], record: DeviceRecord, recorder: Recorder
    ) -> list[Recipe]:
        """Those still missing, and the finished ones that their rounds are paired with."""
        missing = [recipe for recipe in group if recorder.awaits(recipe)]
        if missing and (refusal := _too_large(missing[0], record)):
            for recipe in missing:
                recorder.save_unmeasured(recipe, Outcome("skipped", refusal))
            return []
        llvms = {recipe.llvm.info.name for recipe in missing}
        return [
            recipe
            for recipe in group
            if recorder.awaits(recipe)
            or recorder.lacks_pair(recipe)
            or (recipe.variant.name == self.baseline and recipe.llvm.info.name in llvms)
        ]

    def _finish_builds(
        self, started: list[list[tuple[Recipe, Future[Built]]]], device: str, recorder: Recorder
    ) -> list[list[Built]]:
        total, done = sum(map(len, started)), 0
        groups: list[list[Built]] = []
        for group in started:
            groups.append([])
            for recipe, future in group:
                self.listen(Progress(device, "building", done, total))
                done += 1
                try:
                    groups[-1].append(future.result())
                except BuildError as error:
                    recorder.save_unmeasured(recipe, Outcome(status_of(error), str(error)))
        return groups

    def _calibration(self, record: DeviceRecord, recorder: Recorder) -> Job:
        instead = "its profile's roofline" if record.ceilings else "no roofline"
        return calibration(
            record,
            lambda measured: recorder.update_device(ceilings=measured[0]),
            on_failure=lambda error: self.listen(
                Notice(f"{record.name}: {error} It gets {instead}.")
            ),
        )

    def _series(self, group: list[Built], record: DeviceRecord, recorder: Recorder) -> Series:
        artifacts = [self.archive.keep(built) for built in group]
        baselines = {
            built.recipe.llvm.info.name: index
            for index, built in enumerate(group)
            if built.recipe.variant.name == self.baseline
        }
        partners = [baselines.get(built.recipe.llvm.info.name) for built in group]
        only_for_pairing = {i for i, built in enumerate(group) if not recorder.awaits(built.recipe)}

        def deliver(result: SeriesResult) -> None:
            recorder.update_device(pinned_core=result.core)
            good = {i for i, outcome in enumerate(result.outcomes) if outcome.status == "ok"}
            # Baselines first: a kill between two saves must not leave a case without its pair.
            for index in sorted(range(len(group)), key=lambda i: partners[i] != i):
                built, partner = group[index], partners[index]
                gains_pair = recorder.lacks_pair(built.recipe) and {index, partner} <= good
                if index in only_for_pairing and not gains_pair:
                    continue
                borrowed = partner is not None and partner in only_for_pairing
                launches = result.outcomes[partner or 0].launches if borrowed else ()
                outcome = _with_retry_advice(result.outcomes[index], record.name, built.recipe)
                recorder.save_measured(built, artifacts[index], outcome, result, launches)
            self._note_counters(record, result)

        sampling = self.sampling
        if record.emulated:
            sampling = replace(sampling, max_rounds=min(sampling.max_rounds, _EMULATED_ROUNDS))
        contenders = tuple(b.contender(partner) for b, partner in zip(group, partners, strict=True))
        return Series(f"measuring {group[0].recipe.kernel.label}", contenders, deliver, sampling)

    def _note_counters(self, record: DeviceRecord, result: SeriesResult) -> None:
        # A call that takes a good part of a second is timed with no counters anywhere.
        launches = [each.launches[0] for each in result.outcomes if each.launches]
        quick = [launch for launch in launches if len(launch.batch_ns) > 1]
        if quick and not record.emulated and all(launch.cycles is None for launch in quick):
            self.without_counters.add(record.name)


def _too_large(recipe: Recipe, record: DeviceRecord) -> str | None:
    buffers = recipe.kernel.signature.buffers
    results = sum(buffer.size_bytes for buffer in buffers if buffer.role == "result")
    needed = results + sum(region.size_bytes for region in recipe.layout.regions)
    memory = record.facts.memory_bytes
    if memory is None or needed <= _USABLE_MEMORY * memory:
        return None
    return (
        f"its buffers take {needed // _MIB:,} MiB, over {_USABLE_MEMORY:.0%} of the device's "
        f"{memory // _MIB:,} MiB. Choose a smaller size with --param."
    )


def _with_retry_advice(outcome: Outcome, device: str, recipe: Recipe) -> Outcome:
    if outcome.status != "timeout":
        return outcome
    again = shlex.join(["-d", device, "-k", recipe.kernel.origin])
    return replace(outcome, message=f"{outcome.message} Retry with {again} and a longer --timeout.")

"""Writes each case of a run as it finishes, and knows which are still to come."""

from collections.abc import Container, Iterable
from datetime import UTC, datetime

from orchestrator.ceilings.roofs import workload_of
from orchestrator.devices.jobs import Outcome, SeriesResult
from orchestrator.results.store.folder import RunFolder
from orchestrator.runner.builds import Built, Recipe
from orchestrator.runner.plan import case_of
from orchestrator.schema.results import Artifacts, CaseResult, DeviceRecord, Launch


class Recorder:
    """For one device, and used on its thread alone until the visit is over."""

    def __init__(
        self,
        folder: RunFolder,
        device: str,
        recipes: Iterable[Recipe],
        missing: Container[object],
        judged: Container[object] = (),
        unpaired: Container[object] = (),
    ) -> None:
        """The containers hold keys of cases, and are explained in `resume.Backlog`."""
        self._folder, self._device = folder, device
        keyed = [(case_of(device, recipe).key, recipe) for recipe in recipes]
        self._open = {id(recipe): recipe for key, recipe in keyed if key in missing}
        self._judged = {id(recipe) for key, recipe in keyed if key in judged}
        self._unpaired = {id(recipe) for key, recipe in keyed if key in unpaired}
        self.record: DeviceRecord | None = None

    def awaits(self, recipe: Recipe) -> bool:
        return id(recipe) in self._open

    def lacks_pair(self, recipe: Recipe) -> bool:
        return id(recipe) in self._unpaired

    def save_device(self, record: DeviceRecord) -> None:
        if record != self.record:
            self._folder.save_device(record)
            self.record = record

    def update_device(self, **changes: object) -> None:
        if self.record:
            self.save_device(self.record.model_copy(update=changes))

    def save_unmeasured(self, recipe: Recipe, outcome: Outcome) -> None:
        if self.awaits(recipe):
            self._save(recipe, self._result(recipe, outcome))

    def save_the_rest(self, outcome: Outcome) -> None:
        for recipe in list(self._open.values()):
            if id(recipe) not in self._judged:
                self.save_unmeasured(recipe, outcome)

    def save_measured(
        self,
        built: Built,
        artifacts: Artifacts,
        outcome: Outcome,
        series: SeriesResult,
        baseline_launches: tuple[Launch, ...],
    ) -> None:
        details = {
            "build": built.compiled.build,
            "artifacts": artifacts,
            "checked_against": "opt0_llc0" if built.oracle else "reference",
            "series": series.id,
            "health": series.health,
            "baseline_launches": baseline_launches,
        }
        result = self._result(built.recipe, outcome).model_copy(update=details)
        self._save(built.recipe, result)

    def _result(self, recipe: Recipe, outcome: Outcome) -> CaseResult:
        return CaseResult(
            case=case_of(self._device, recipe),
            status=outcome.status,
            message=outcome.message,
            warnings=outcome.warnings,
            emulated=bool(self.record and self.record.emulated),
            finished_at=datetime.now(UTC),
            workload=workload_of(recipe.kernel),
            launches=outcome.launches,
        )

    def _save(self, recipe: Recipe, result: CaseResult) -> None:
        self._folder.save_result(result)
        self._open.pop(id(recipe), None)

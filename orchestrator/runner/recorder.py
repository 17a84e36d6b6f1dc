"""Writes each case of a run as it finishes, and knows which are still to come."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from orchestrator.devices.jobs import Outcome
from orchestrator.results.store.folder import RunFolder
from orchestrator.runner.benchmark import Recipe
from orchestrator.runner.resume import Backlog
from orchestrator.schema.results import CaseResult, DeviceRecord


class Recorder:
    """For one device, and used on its thread alone until the visit is over."""

    def __init__(
        self, folder: RunFolder, recipes: Iterable[Recipe], backlog: Backlog, device: str
    ) -> None:
        self._folder, self._device = folder, device
        keys = {recipe: recipe.case(device).key for recipe in recipes}
        self.awaited, self._judged, self.unpaired = (
            {recipe for recipe, key in keys.items() if key in cases} for cases in backlog
        )
        self.record: DeviceRecord | None = None

    def save_device(self, record: DeviceRecord) -> None:
        if record != self.record:
            self._folder.save_device(record)
            self.record = record

    def update_device(self, **changes: object) -> None:
        if self.record:
            self.save_device(self.record.model_copy(update=changes))

    def save_unmeasured(self, recipe: Recipe, outcome: Outcome) -> None:
        if recipe in self.awaited:
            self.save(recipe, outcome)

    def save_the_rest(self, outcome: Outcome) -> None:
        for recipe in self.awaited - self._judged:
            self.save(recipe, outcome)

    def save(self, recipe: Recipe, outcome: Outcome, **measured: Any) -> None:
        """`measured` are further fields of the result."""
        result = CaseResult(
            case=recipe.case(self._device),
            emulated=bool(self.record and self.record.emulated),
            finished_at=datetime.now(UTC),
            workload=recipe.benchmark.workload,
            **vars(outcome),
            **measured,
        )
        self._folder.save_result(result)
        self.awaited.discard(recipe)

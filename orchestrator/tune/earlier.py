"""What `tuned.yaml` holds for one search: the winner to beat, and the entries to replace."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestrator.display.units import listed
from orchestrator.runner.tuned import best_values, closest_first, is_for
from orchestrator.schema.base import Params, params_text
from orchestrator.schema.errors import InputError
from orchestrator.schema.events import Listener, Notice
from orchestrator.tune.candidates import Task
from orchestrator.workspace.winners import Entry, Winner, locked, read_entries, write_winners

_MOST_HINTS = 4
_REPLACED = "The search's winner replaces this entry."


@dataclass(frozen=True)
class EarlierWinners:
    """One device's entries for one task. Each method reads the file again, as others write it."""

    path: Path
    device: str
    task: Task

    def to_beat(self) -> Params | None:
        """Returns the values that are stored for this case, unless they no longer fit."""
        return self._to_beat(read_entries(self.path))

    def hints(self) -> list[Params]:
        """Returns the points to try first: the one to beat, then other shapes' and variants'."""
        entries, task = read_entries(self.path), self.task
        job = self.device, task.standard.name, task.point.dtype
        related = [
            self._values(entry)
            for entry in entries
            if (entry.winner.device, entry.winner.kernel, entry.winner.dtype) == job
            and not self._mistake(entry)
        ]
        to_beat = self._to_beat(entries)
        related.sort(key=lambda values: values != to_beat)
        return related[:_MOST_HINTS]

    def replace(self, timed: Params | None, winner: Winner, listen: Listener) -> bool:
        """Saves the winner if `timed` is still the one to beat, and returns whether it was."""
        with locked(self.path):
            entries = read_entries(self.path)
            if self._to_beat(entries) != timed:
                return False
            replaced = [entry for entry in self._own(entries) if self._is_replaced(entry)]
            kept = [entry.winner for entry in entries if entry not in replaced]
            write_winners(self.path, [*kept, winner])
        for misfit in filter(None, map(self._misfit, replaced)):
            listen(Notice(misfit))
        return True

    def _own(self, entries: Sequence[Entry]) -> list[Entry]:
        """Returns the entries among which `--tuned` would choose for this case."""
        point = self.task.point
        own = [e for e in entries if e.winner.device == self.device and is_for(e, point)]
        return closest_first(own, point)

    def _to_beat(self, entries: Sequence[Entry]) -> Params | None:
        fitting = [e for e in self._own(entries) if self._is_in_variant(e) and not self._misfit(e)]
        fitting.sort(key=lambda entry: not entry.names_variant)
        return self._values(fitting[0]) if fitting else None

    def _is_in_variant(self, entry: Entry) -> bool:
        return entry.winner.variant == self.task.variant or not entry.names_variant

    def _is_replaced(self, entry: Entry) -> bool:
        """Whether it has a mistake, or is for this case alone and not for other shapes too."""
        if self._mistake(entry):
            return True
        named = entry.winner.params.keys() | entry.winner.best.keys()
        return entry.winner.variant == self.task.variant and named >= self.task.shape.keys()

    def _values(self, entry: Entry) -> Params:
        best = best_values(entry, self.task.point)
        return {name: best.get(name, default) for name, default in self.task.defaults.items()}

    def _mistake(self, entry: Entry) -> InputError | None:
        return entry.mistake(self.task.point.definition.params, _REPLACED)

    def _misfit(self, entry: Entry) -> str | None:
        """Says why an entry no longer fits the manifest, if it does not."""
        task, place = self.task, entry.place_of("best")
        if mistake := self._mistake(entry):
            return str(mistake)
        best = entry.winner.best
        if fixed := [name for name, value in task.shape.items() if best.get(name, value) != value]:
            return f"{place}: it sets {listed(fixed)}, which the space does not have. {_REPLACED}"
        values = self._values(entry)
        if values != task.defaults and not task.admits(values):
            return f"{place}: {params_text(values)} does not meet 'where'. {_REPLACED}"
        return None

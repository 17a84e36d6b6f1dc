"""Which cases a night owes: those with a baseline that the same command measured before.

Several jobs may share a results folder, and a night may be narrowed with `-k`, `-d` or `--variant`.
So a baseline is owed only by a command that would have measured it.
"""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from orchestrator.results.store.places import beside_results
from orchestrator.runner.plan import Plan
from orchestrator.schema.base import DType, Model, Value
from orchestrator.schema.case import Case
from orchestrator.schema.errors import InputError
from orchestrator.schema.results import RunInfo
from orchestrator.workspace.kernels.lookup import find_all


class Command(Model):
    """The options of a run that choose its cases. Paths are absolute."""

    home: str | None
    """The results folder at the time."""
    hosts: str | None
    kernels: tuple[str, ...]
    """As `-k` named them. Empty stands for the inventory's."""
    params: dict[str, tuple[Value, ...]]
    dtypes: tuple[DType, ...]
    threads: tuple[int, ...]
    is_tuned: bool

    @classmethod
    def of(cls, info: RunInfo) -> Self:
        request = info.request
        return cls(
            home=info.home,
            hosts=request.hosts,
            kernels=tuple(sorted(info.named)),
            params={name: tuple(sorted(own, key=str)) for name, own in request.params.items()},
            dtypes=tuple(sorted(request.dtypes)),
            threads=tuple(sorted(request.threads)),
            is_tuned=bool(request.tuned),
        )

    def sweeps_like(self, later: "Command") -> bool:
        """Whether a later command gives a kernel the same sizes, in the same lab."""
        sweep, later_sweep = ((c.params, c.dtypes, c.threads or (1,)) for c in (self, later))
        if sweep != later_sweep:
            return False
        if self.hosts is None or later.hosts is None:
            return self.hosts == later.hosts
        return self.means(self.hosts, later.hosts, later.home)

    def builds_like(self, later: "Command") -> bool:
        """Whether a later command also gives a kernel's tunables the same way to their values."""
        return self.sweeps_like(later) and self.is_tuned == later.is_tuned

    def means(self, own: str, later: str, later_home: str | None) -> bool:
        """Whether a name of this command is what a later one calls `later`, if need be moved."""
        if later in (own, self.where_now(own, later_home)):
            return True
        was_moved = Path(own).is_absolute() and not os.path.lexists(Path(own).parent)
        return was_moved and Path(own).parts[-2:] == Path(later).parts[-2:]

    def where_now(self, name: str, later_home: str | None) -> str:
        return beside_results(name, self.home, Path(later_home)) if later_home else name


class Scope:
    """What tonight's command covers."""

    def __init__(self, info: RunInfo, plan: Plan) -> None:
        self.command = Command.of(info)
        self._request = info.request
        self._names = {*info.named, *info.request.kernels}
        self._planned = {
            (f"{each.name}/{each.part}" if each.part else each.name, each.dtype)
            for each in plan.benchmarks
        }
        self._takes_all_of: dict[str, bool] = {}

    def owes(self, case: Case, measured_by: Iterable[Command]) -> bool:
        """Whether tonight's run should have a case that these commands measured before."""
        request = self._request
        if request.devices and case.device not in request.devices:
            return False
        if request.variants and case.variant not in (*request.variants, request.baseline):
            return False
        names = case.kernel, case.kernel.partition("/")[0]
        is_planned = any((name, case.dtype) in self._planned for name in names)
        return any(
            earlier.sweeps_like(self.command) and (is_planned or self._has_kernels_of(earlier))
            for earlier in measured_by
        )

    def _has_kernels_of(self, earlier: Command) -> bool:
        """Whether tonight's `-k` leaves out nothing that an earlier one named and that remains."""
        if not earlier.kernels:
            return not self.command.kernels
        if (key := earlier.model_dump_json()) not in self._takes_all_of:
            self._takes_all_of[key] = all(self._covers(earlier, name) for name in earlier.kernels)
        return self._takes_all_of[key]

    def _covers(self, earlier: Command, name: str) -> bool:
        home = self.command.home
        if any(earlier.means(name, own, home) for own in self._names):
            return True
        places = name, earlier.where_now(name, home)
        was_here = any(
            path.is_absolute() and os.path.isdir(path.parent) for path in map(Path, places)
        )
        return was_here and not any(map(_can_be_found, places))


def _can_be_found(name: str) -> bool:
    try:
        return all(os.path.lexists(found.path) for found in find_all(name, Path()))
    except InputError:
        return False

"""`orch tune` on every device at once: one visit to each, for search after search."""

from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from orchestrator.devices.jobs import Limits, Outcome
from orchestrator.devices.lab import ready_devices, visit_all
from orchestrator.runner.plan import check_some_device
from orchestrator.schema.events import Listener
from orchestrator.schema.request import Request
from orchestrator.schema.results import exit_status_of, new_run_id
from orchestrator.system.files import check_output_path
from orchestrator.system.operation import operation, workers
from orchestrator.toolchain.cache import evict_unused
from orchestrator.tune.candidates import Task, plan_searches
from orchestrator.tune.journal import Journal
from orchestrator.tune.models import Result
from orchestrator.tune.proposals import Proposer
from orchestrator.tune.search import SearchOptions
from orchestrator.tune.visits import EMULATED, Searches
from orchestrator.workspace.winners import read_entries

DEFAULT_BUDGET_S = 120.0


class Tuned(NamedTuple):
    search_id: str
    rows: list[Result]
    journals: list[Journal]
    interrupted: bool

    @property
    def exit_status(self) -> int:
        return 130 if self.interrupted else exit_status_of(row.status for row in self.rows)


@operation()
def tune(
    request: Request, options: SearchOptions, winners: Path, afresh: bool, listen: Listener
) -> Tuned:
    """Searches on every device, and saves the winners in the file `winners`.

    The budget in `options` is for each device, and its trials are for each search.
    """
    check_output_path(winners, str(winners), "the winners", "tuned.yaml")
    read_entries(winners)  # A file that cannot be read is refused before any search.
    plan, tasks = plan_searches(request, listen)
    for task in tasks:
        _check_some_point(task)
    if not (options.budget_s or options.trials):
        options = replace(options, budget_s=DEFAULT_BUDGET_S)

    # An emulated device is not visited, so no emulator is installed for it.
    inventory = plan.inventory
    emulated = [device for device in inventory.devices if device.transport == "qemu"]
    real = tuple(device for device in inventory.devices if device not in emulated)
    real, _ = ready_devices(inventory.model_copy(update={"devices": real}), listen)
    names = [device.name for device in inventory.devices if device in (*real, *emulated)]
    check_some_device([*real, *emulated], inventory)
    failures: dict[str, Outcome] = {device.name: EMULATED for device in emulated}

    search_id, interrupted = new_run_id(datetime.now(UTC)), False
    with workers() as builders:
        searches = Searches(
            search_id, tasks, request.results, options, winners, afresh, builders, listen
        )
        limits = Limits.from_timeout(plan.timeout_s)
        try:
            visit_all(
                real, searches.carry_out, search_id, limits, searches.forward, failures.__setitem__
            )
        except KeyboardInterrupt:
            interrupted = True
    evict_unused()
    cells = [(name, task) for task in tasks for name in names]
    rows = [searches.row(name, task, failures.get(name)) for name, task in cells]
    journals = [searches.journals[cell] for cell in cells if cell in searches.journals]
    return Tuned(search_id, rows, journals, interrupted)


def _check_some_point(task: Task) -> None:
    if not Proposer(task.axes, task.admits, seed=0).propose(1, known=()):
        raise task.point.definition.space.at.error(
            f"no point of it was found that meets 'where', for {task.label}. Loosen one."
        )

"""`orch tune` on every device at once: one visit each, for search after search."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from orchestrator.ceilings.calibrate import Measured, calibration, ceilings_at_hand, teams_at_hand
from orchestrator.ceilings.roofs import predict
from orchestrator.devices.hardware import hardware_of
from orchestrator.devices.jobs import Limits, Outcome, outcome_of_error
from orchestrator.devices.lab import visit_all
from orchestrator.devices.targets import is_this_machine
from orchestrator.devices.visit import Visit
from orchestrator.display.units import counted
from orchestrator.runner.jobs import too_large
from orchestrator.runner.tuned import toolchain_of, usable
from orchestrator.schema.base import Params
from orchestrator.schema.errors import BuildError, InputError
from orchestrator.schema.events import Listener, Notice, Progress
from orchestrator.schema.request import Request
from orchestrator.schema.results import DeviceRecord, exit_status_of, new_run_id
from orchestrator.system.files import check_output_path
from orchestrator.system.operation import operation, workers
from orchestrator.toolchain.cache import evict_unused, hash_of
from orchestrator.toolchain.cpus import settle_cpu
from orchestrator.tune.candidates import Task, tasks_of
from orchestrator.tune.journal import Journal, last_journal
from orchestrator.tune.models import Result, Start
from orchestrator.tune.proposals import Proposer
from orchestrator.tune.result import result_of
from orchestrator.tune.search import Search, SearchOptions
from orchestrator.workspace.inventory.load import inventory_of
from orchestrator.workspace.winners import Winner, known_winners, save_winner

DEFAULT_BUDGET_S = 120.0
_EMULATED = Outcome("skipped", "an emulator's times say nothing of which build is faster.")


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
    """The options's budget is for each device, and its trials are for each search."""
    inventory = inventory_of(request)
    check_output_path(winners, str(winners), "the winners", "tuned.yaml")
    known_winners(winners)
    tasks = tasks_of(request, inventory, listen)
    for task in tasks:
        if not Proposer(task.axes, task.admits, 0).propose(1, ()):
            raise task.point.definition.space.at.error(
                f"no point of it was found that meets 'where', for {task.label}. Loosen one."
            )
    for name, reason in inventory.skipped.items():
        listen(Notice(f"{name}: skipped: {reason}"))
    if not inventory.devices:
        raise InputError(f"{inventory.path}: every chosen device was skipped. Configure one.")
    if not (options.budget_s or options.trials):
        options = replace(options, budget_s=DEFAULT_BUDGET_S)
    real = [each for each in inventory.devices if each.transport != "qemu"]
    failures, interrupted = (
        {each.name: _EMULATED for each in inventory.devices if each not in real},
        False,
    )
    with workers() as builders:
        lab = _Lab(tasks, request.results, options, winners, afresh, builders, listen)
        try:
            limits = Limits.from_timeout(request.timeout_s)
            visit_all(real, lab.attend, lab.search_id, limits, lab.hear, failures.__setitem__)
        except KeyboardInterrupt:
            interrupted = True
    evict_unused()
    cells = [(device.name, task) for task in tasks for device in inventory.devices]
    rows = [lab.row(*cell, failures.get(cell[0])) for cell in cells]
    journals = [lab.journals[cell] for cell in cells if cell in lab.journals]
    return Tuned(lab.search_id, rows, journals, interrupted)


@dataclass
class _Lab:
    tasks: Sequence[Task]
    results: Path
    options: SearchOptions
    winners: Path
    afresh: bool
    builders: Executor
    listen: Listener
    search_id: str = field(default_factory=lambda: new_run_id(datetime.now(UTC)))
    journals: dict[tuple[str, Task], Journal] = field(default_factory=dict)
    refusals: dict[tuple[str, Task], Outcome] = field(default_factory=dict)
    searching: set[str] = field(default_factory=set)

    def hear(self, event: Progress | Notice) -> None:
        """A search's line is not to be overwritten by that of each upload and series."""
        if isinstance(event, Notice) or event.finished or event.subject not in self.searching:
            self.listen(event)

    def attend(self, visit: Visit) -> None:
        record, name = visit.record, visit.record.name
        for task in self.tasks:
            if record.emulated:
                self.refusals[name, task] = _EMULATED
            elif refusal := too_large(task.benchmark({}), record):
                self.refusals[name, task] = Outcome("skipped", refusal)
        tasks = [task for task in self.tasks if (name, task) not in self.refusals]
        record = self._with_ceilings(visit, tasks)
        self._open_journals(record, tasks)
        self.searching.add(record.label)
        for at, task in enumerate(tasks):
            if not self.journals[name, task].state.end:
                try:
                    self._search(visit, record, task, tasks[:at], len(tasks) - at)
                except (BuildError, InputError) as error:
                    self.refusals[name, task] = outcome_of_error(error)
                    if not (journal := self.journals.pop((name, task))).state.series:
                        journal.path.unlink()

    def row(self, device: str, task: Task, failure: Outcome | None) -> Result:
        journal = self.journals.get((device, task))
        row = (
            result_of(journal)
            if journal
            else Result(**dict(task.case(device)), status="interrupted")
        )
        outcome = self.refusals.get((device, task), failure)
        if outcome and row.status == "interrupted":
            return row.model_copy(update={"status": outcome.status, "message": outcome.message})
        return row

    def _search(
        self, visit: Visit, record: DeviceRecord, task: Task, earlier: Sequence[Task], left: int
    ) -> None:
        journal, options = self.journals[record.name, task], self.options
        if options.budget_s:
            others = filter(None, (self.journals.get((record.name, each)) for each in earlier))
            unspent_s = options.budget_s - sum(each.state.at_s for each in others)
            options = replace(options, budget_s=max(unspent_s / left, 1e-3))
        target, roof_ns = settle_cpu(record.target, [task.llvm]), _roof_ns(record, task)
        search = Search(task, visit, target, journal, options, roof_ns, self.builders, self.listen)
        search.run(self._hints(record.name, task))
        if (row := result_of(journal)).best is not None:
            winner = Winner(
                **row.model_dump(include=Winner.model_fields.keys() - {"llvm", "speedup"}),
                speedup=row.speedup and round(row.speedup, 2),
                profile="this-machine" if is_this_machine(record.facts) else record.profile,
                llvm=toolchain_of(task.llvm),
                source=task.fingerprint(row.best),
            )
            save_winner(self.winners, winner)

    def _hints(self, device: str, task: Task) -> list[Params]:
        """Its last winner, which a short search must not lose, then those of its other shapes."""
        own = [
            each
            for each in known_winners(self.winners)
            if (each.device, each.kernel, each.dtype)
            == (device, task.standard.name, task.point.dtype)
        ]
        own.sort(key=lambda each: each.params != task.shape)
        found = (task.defaults | usable(each.best, task.point) for each in own[:4])
        return [{name: values[name] for name in task.axes} for values in found]

    def _open_journals(self, record: DeviceRecord, tasks: Sequence[Task]) -> None:
        """Those of a command that did not end go on, with the ones that it did finish."""
        starts = {
            task: self._start(record, task)
            for task in tasks
            if (record.name, task) not in self.journals
        }
        last = {
            task: None if self.afresh else last_journal(self.results, start.identity, self.listen)
            for task, start in starts.items()
        }
        unfinished = {each.start.search_id for each in last.values() if each and not each.state.end}
        for task, journal in last.items():
            if journal and journal.start.search_id in unfinished:
                journal.drop_torn_line()
                if trials := len(journal.state.trials):
                    done = counted(trials, "trial")
                    self.listen(Notice(f"{record.name}: resuming {task.label} after {done}."))
            else:
                journal = Journal.create(self.results, starts[task])
            self.journals[record.name, task] = journal

    def _start(self, record: DeviceRecord, task: Task) -> Start:
        case, target = task.case(record.name), settle_cpu(record.target, [task.llvm])
        conditions = [node.value for node in task.point.definition.space.conditions]
        space = [dict(task.axes), conditions, task.defaults, task.fingerprint({})]
        # A search goes on on a like board.
        board = hardware_of(record) if record.member else record.facts.hostname
        machine = [board, target.model_dump_json(), task.llvm.info.digest]
        return Start(
            search_id=self.search_id,
            started_at=datetime.now(UTC),
            case=case,
            defaults=task.defaults,
            axes=dict(task.axes),
            cpu=target.cpus[0],
            identity=hash_of([case.model_dump_json(), space, machine])[:12],
        )

    def _with_ceilings(self, visit: Visit, tasks: Sequence[Task]) -> DeviceRecord:
        record = visit.record
        counts = {task.point.threads for task in tasks if task.standard.workload}
        one, teams = ceilings_at_hand(record), counts - {1}
        found: list[Measured] = [(one, *teams_at_hand(record, teams))] if one else []
        if counts and not (found and len(found[0]) > len(teams)):
            settled = record.model_copy(
                update={"target": settle_cpu(record.target, [tasks[0].llvm])}
            )
            job = calibration(
                settled,
                found.append,
                self.listen,
                teams=teams,
                on_failure=lambda error: self.listen(Notice(f"{record.name}: {error}")),
            )
            visit.conduct([job])
        if not found:
            return record
        return record.model_copy(update={"ceilings": found[-1][0], "team_ceilings": found[-1][1:]})


def _roof_ns(record: DeviceRecord, task: Task) -> float | None:
    ceilings = record.ceilings_for(task.point.threads)
    if not (ceilings and task.standard.workload):
        return None
    return predict(task.standard.workload, ceilings).predicted_ns or None

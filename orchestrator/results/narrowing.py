"""Holds the options that choose among a stored run's cases to what that run has."""

from collections.abc import Iterable, Iterator

from orchestrator.display.units import listed
from orchestrator.results.selection import Selection
from orchestrator.schema.base import grouped, with_params
from orchestrator.schema.case import Case
from orchestrator.schema.errors import InputError
from orchestrator.schema.events import Listener, Notice
from orchestrator.schema.results import Run
from orchestrator.schema.roofline import Workload

_MOST_NAMED = 10


def check_selection(run: Run, selection: Selection) -> None:
    """Refuses a name or a value that chooses no case, be it alone or beside the other options."""
    cases = [result.case for result in run.results]
    chosen = [case for case in cases if selection.admits(case)]
    for among, condition in ((cases, ""), (chosen, " beside the other options")):
        for option, alone in _each_value(selection):
            if not any(map(alone.admits, among)):
                run_id = run.info.run_id
                held = list(dict.fromkeys(with_params(case.kernel, case.params) for case in cases))
                raise InputError(
                    f"{option}: run {run_id} has no such case{condition}. It measured "
                    f"{listed(held, most=_MOST_NAMED)}. See all with: orch report {run_id}"
                )


def _each_value(selection: Selection) -> Iterator[tuple[str, Selection]]:
    """Yields each value as it would be typed, with what it alone would select."""
    for device in selection.devices:
        yield f"--device {device}", Selection(devices=[device])
    for kernel in selection.kernels:
        yield f"--kernel {kernel}", Selection(kernels=[kernel])
    for variant in selection.variants:
        yield f"--variant {variant}", Selection(variants=[variant])
    for dtype in selection.dtypes:
        yield f"--dtype {dtype}", Selection(dtypes=[dtype])
    for name, values in selection.params.items():
        for value in values:
            yield f"--param {name}={value}", Selection(params={name: [value]})


def stored_workloads(runs: Iterable[Run]) -> list[tuple[Case, Workload | None]]:
    """Returns each finished case with its workload. Only those have one on record."""
    results = (result for run in runs for result in run.results)
    return [(each.case, each.workload) for each in results if each.workload or each.status == "ok"]


def check_workloads(
    option: str, workloads: Iterable[tuple[Case, Workload | None]], listen: Listener
) -> None:
    """Names the cases that have no place on a roofline, and refuses `option` if none has one."""
    workloads = list(workloads)
    without = [case for case, workload in workloads if workload is None]
    for kind, cases in grouped(without, lambda case: case.kind).items():
        names = listed(list(dict.fromkeys(case.kernel for case in cases)), most=_MOST_NAMED)
        fact = f"{option}: a whole {kind} has no place on a roofline"
        if len(without) == len(workloads):
            raise InputError(f"{fact}, and there is no kernel beside {names}. Leave it out.")
        listen(Notice(f"{fact}, so this leaves out {names}."))

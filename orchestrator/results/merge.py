"""Lining up several runs, so that one device name means one kind of hardware."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from orchestrator.devices.hardware import Description, hardware_of, kind_among, told_apart
from orchestrator.results.store.runs import find_run, read_runs
from orchestrator.schema.case import Case
from orchestrator.schema.errors import InputError
from orchestrator.schema.events import Listener, Notice
from orchestrator.schema.results import DeviceRecord, Run


def lined_up(runs: Sequence[Run]) -> list[Run]:
    """Oldest first. A name that stood for unlike hardware becomes `NAME (1)`, `NAME (2)`, ..."""
    ordered = sorted(runs, key=lambda run: run.info.run_id)
    kinds: dict[str, list[Description]] = defaultdict(list)
    for run in ordered:
        for name, record in run.devices.items():
            kind_among(kinds[name], hardware_of(record))
    for name, unlike in kinds.items():
        if len(unlike) > 1:
            ordered = _kept_apart(ordered, name, unlike)
    return ordered


def _kept_apart(runs: list[Run], name: str, unlike: list[Description]) -> list[Run]:
    described = told_apart(unlike)
    warning = f"The runs give the name {name} to unlike hardware, kept apart here: {described}."
    renamed, number = [], 1
    for run in runs:
        # A device that did not answer is taken to be the one that last did.
        if name in run.devices:
            number = kind_among(unlike, hardware_of(run.devices[name])) + 1
        renamed.append(_renamed(run, name, f"{name} ({number})", warning))
    return renamed


def _renamed(run: Run, old: str, new: str, warning: str) -> Run:
    def moved(case: Case) -> Case:
        return case.model_copy(update={"device": new}) if case.device == old else case

    def named(record: DeviceRecord) -> DeviceRecord:
        return record.model_copy(update={"name": new}) if record.name == old else record

    results = [
        each.model_copy(update={"case": moved(each.case), "warnings": (*each.warnings, warning)})
        if each.case.device == old
        else each
        for each in run.results
    ]
    info = run.info.model_copy(update={"planned": tuple(map(moved, run.info.planned))})
    devices = {record.name: record for record in map(named, run.devices.values())}
    records = {"devices": devices, "members": tuple(map(named, run.members))}
    return run.model_copy(update={"info": info, "results": tuple(results), **records})


def chosen_runs(results: Path, refs: Sequence[str], listen: Listener) -> list[Run]:
    """Those of `refs` that can be read, oldest first; by default the latest that can."""
    paths = [find_run(results, ref) for ref in refs] or [find_run(results, None, listen)]
    runs = read_runs(dict.fromkeys(paths), listen)
    if not runs:
        raise InputError("No run could be read. Name another, or make one with orch run.")
    for run in runs:
        for notice in run.info.notices:
            listen(Notice(notice))
    return lined_up(runs)

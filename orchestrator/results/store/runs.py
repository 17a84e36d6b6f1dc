"""A results folder: making, finding and reading its runs. It has no index, so copies merge."""

import re
import secrets
import shlex
import shutil
from collections.abc import Iterable, Iterator
from datetime import UTC
from pathlib import Path

from orchestrator.results.store.documents import Document, read_document, storing
from orchestrator.results.store.folder import CASES, DEVICES, INFO, RunFolder
from orchestrator.schema.errors import InputError, StoreError
from orchestrator.schema.events import Listener, Notice, ignore
from orchestrator.schema.results import (
    RUN_ID_TIME,
    Case,
    CaseResult,
    DeviceRecord,
    Run,
    RunInfo,
    Status,
)
from orchestrator.schema.roofline import Workload

_RUN_ID = re.compile(r"\d{8}-\d{6}-\d{6}-[0-9a-f]{6}")
_NOT_RUNS = ("published", "objects")
_FROM_THE_END = {"latest": 1, "previous": 2}


def create_run(results: Path, info: RunInfo) -> RunFolder:
    """The folder appears with its `run.json`, so that no reader takes it for a damaged run."""
    path = results / info.run_id
    partial = results / f".{secrets.token_hex(8)}.partial"
    try:
        with storing(results):
            partial.mkdir(parents=True)
            RunFolder(partial).save_info(info)
            partial.rename(path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    return RunFolder(path)


def list_runs(results: Path) -> list[Path]:
    """Oldest first. Only a folder that was renamed is opened, to learn its time."""
    try:
        return sorted(filter(_is_run, results.iterdir()), key=_start_of)
    except FileNotFoundError:
        return []
    except OSError as error:
        raise InputError(
            f"{results}: cannot list it ({error.strerror}). Give a folder of runs with --results."
        ) from error


def find_run(results: Path, ref: str) -> Path:
    """By id, a unique start of one, folder, `latest` or `previous`."""
    if ref and ref not in _FROM_THE_END:
        for path in (results / ref, Path(ref)):
            if _holds_info(path):
                return path
    runs = list_runs(results)
    if not runs:
        raise InputError(
            f"{results}: no runs here, so none is '{ref}'. "
            "Make one with orch run, or name another folder with --results DIR."
        )
    if ref in _FROM_THE_END:
        if len(runs) < _FROM_THE_END[ref]:
            raise InputError(f"{results}: only one run, so no previous. Make one with orch run.")
        return runs[-_FROM_THE_END[ref]]
    matches = [run for run in runs if ref and run.name.startswith(Path(ref).name or ref)]
    if len(matches) == 1:
        return matches[0]
    newest = ", ".join(run.name for run in (matches or runs)[:-4:-1])
    if matches:
        raise InputError(f"'{ref}' starts {len(matches)} runs' ids. Give more of one: {newest}.")
    raise InputError(
        f"{results}: no run '{ref}'. Give a run's folder, latest, previous or an id: {newest}."
    )


def read_info(path: Path) -> RunInfo:
    """What was planned, without the cost of reading the samples."""
    return read_document(path / INFO, RunInfo)


def read_run(path: Path, listen: Listener = ignore) -> Run:
    """Every planned case has a result: `interrupted` if missing, `invalid_output` if damaged."""
    folder, info = RunFolder(path), read_info(path)
    absence = (
        "not measured yet: the run is under way."
        if folder.is_under_way()
        else f"the run ended first. Finish it with: orch run --resume {shlex.quote(str(path))}"
    )
    records, _ = _read_all(path / DEVICES, DeviceRecord, listen)
    devices = {record.name: record for record in records}
    found, damaged = _read_all(path / CASES, CaseResult, listen)
    stored = {each.case.key: each for each in sorted(found, key=lambda each: each.finished_at)}

    def stand_in(case: Case) -> CaseResult:
        damage = damaged.get(folder.case_path(case)) if damaged else None
        status: Status = "invalid_output" if damage else "interrupted"
        return CaseResult(
            case=case,
            status=status,
            message=damage or absence,
            emulated=case.device in devices and devices[case.device].emulated,
            finished_at=info.started_at,
            workload=_unknown_workload(case),
        )

    planned = {case.key: stored.get(case.key) or stand_in(case) for case in info.planned}
    return Run(info=info, devices=devices, results=tuple((planned | stored).values()))


def iter_runs(paths: Iterable[Path], listen: Listener) -> Iterator[Run]:
    """One in memory at a time. A run that cannot be read is reported and skipped."""
    for path in paths:
        try:
            yield read_run(path, listen)
        except StoreError as error:
            listen(Notice(f"Skipped a run. {error}"))


def read_runs(paths: Iterable[Path], listen: Listener) -> list[Run]:
    return list(iter_runs(paths, listen))


def _read_all(
    folder: Path, model: type[Document], listen: Listener
) -> tuple[list[Document], dict[Path, str]]:
    documents, damaged = [], {}
    # Hidden files are unfinished writes, or the `._` twins that macOS adds to copies.
    for path in sorted(folder.glob("[!.]*.json")):
        try:
            documents.append(read_document(path, model))
        except StoreError as error:
            damaged[path] = str(error)
            listen(Notice(str(error)))
    return documents, damaged


def _unknown_workload(case: Case) -> Workload:
    return Workload(
        dtype=case.dtype,
        work=None,
        read_bytes=0,
        write_bytes=0,
        update_bytes=0,
        working_set_bytes=0,
    )


def _is_run(path: Path) -> bool:
    if path.name.startswith(".") or path.name in _NOT_RUNS:
        return False
    return path.is_dir() if _RUN_ID.fullmatch(path.name) else _holds_info(path)


def _holds_info(path: Path) -> bool:
    try:
        return (path / INFO).is_file()
    except OSError:
        return False


def _start_of(path: Path) -> str:
    if _RUN_ID.fullmatch(path.name):
        return path.name
    try:
        return f"{read_info(path).started_at.astimezone(UTC):{RUN_ID_TIME}}-{path.name}"
    except StoreError:
        return f"-{path.name}"

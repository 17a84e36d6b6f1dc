"""A results folder: making, finding and reading its runs. It has no index, so copies merge."""

import os
import re
import secrets
import shlex
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import get_args

from orchestrator.display.tables import printable
from orchestrator.results.store.documents import Document, read_document, storing
from orchestrator.results.store.folder import CASES, DEVICES, INFO, RunFolder
from orchestrator.results.store.migrations import with_planned_kind
from orchestrator.results.store.parts import in_parts
from orchestrator.schema.base import grouped
from orchestrator.schema.case import Case
from orchestrator.schema.errors import InputError, StoreError
from orchestrator.schema.events import Listener, Notice, ignore
from orchestrator.schema.request import Subject
from orchestrator.schema.results import (
    RUN_ID_TIME,
    CaseResult,
    DeviceRecord,
    Run,
    RunInfo,
    Status,
    new_run_id,
    not_before,
)

_RUN_ID = re.compile(r"\d{8}-\d{6}-\d{6}-[0-9a-f]{6}")
UNDATED = "-"
"""Starts what stands for the id of a renamed run that cannot be read. It sorts first."""
_NOT_RUNS = ("published", "objects")
_FROM_THE_END = {"latest": 0, "previous": 1}
_STATED_SUBJECT = re.compile(rb'"subject": ?"(\w+)"')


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


def next_run_id(results: Path, now: datetime) -> str:
    """It sorts after every run in the folder."""
    for newest in reversed(runs_by_id(results)) if os.path.isdir(results) else ():
        with suppress(ValueError, OverflowError):
            then = datetime.strptime(f"{newest[:22]}Z", f"{RUN_ID_TIME}%z")
            return new_run_id(not_before(now, [then]))
    return new_run_id(now)


def list_runs(results: Path) -> list[Path]:
    """Oldest first. A run that was copied under a second name is still one run."""
    return [copies[0] for copies in runs_by_id(results).values()]


def runs_by_id(results: Path) -> dict[str, list[Path]]:
    """Oldest first, each with all its folders. Only a renamed one is opened, to learn its id."""
    try:
        folders = sorted(filter(_is_run, results.iterdir()))
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise InputError(
            f"{results}: cannot list it ({error.strerror}). Give a folder of runs with --results."
        ) from error
    own_name_first = sorted(folders, key=lambda path: not _RUN_ID.fullmatch(path.name))
    return dict(sorted(grouped(own_name_first, _id_of).items()))


def find_run(
    results: Path, ref: str | None, skipping: Listener | None = None, subject: Subject = "kernels"
) -> Path:
    """By id, a unique start of one, folder, `latest` (or None) or `previous`.

    A folder of runs stands for its latest. `skipping` is told of each run that cannot be read,
    which `latest` and `previous` then do not count. Nor do they count runs of another `subject`,
    unless there are no others.
    """
    if ref and ref not in _FROM_THE_END:
        if found := next(filter(_holds_info, (results / ref, Path(ref))), None):
            return found
        if os.path.isdir(ref) and list_runs(Path(ref)):
            return find_run(Path(ref), "latest", skipping, subject)
    by_id = runs_by_id(results)
    runs = [copies[0] for copies in by_id.values()]
    if not runs:
        sought = "" if ref is None else f", so none is '{ref}'"
        raise InputError(
            f"{results}: no runs here{sought}. "
            "Make one with orch run, or name another folder with --results DIR."
        )
    if ref is None or ref in _FROM_THE_END:
        return _from_the_end(runs, ref or "latest", skipping, subject)
    start = Path(ref).name or ref
    matches = [
        copies[0]
        for run_id, copies in by_id.items()
        if ref and any(name.startswith(start) for name in (run_id, *(c.name for c in copies)))
    ]
    if len(matches) == 1:
        return matches[0]
    newest = ", ".join(run.name for run in (matches or runs)[:-4:-1])
    if matches:
        raise InputError(f"'{ref}' starts {len(matches)} runs' ids. Give more of one: {newest}.")
    raise InputError(
        f"{results}: no run '{ref}'. Give a run's folder, latest, previous or an id: {newest}."
    )


def open_run(results: Path, ref: str | None, listen: Listener) -> Run:
    """For a user who asks to see a run: one that cannot be read is bad input."""
    try:
        return read_run(find_run(results, ref, listen), listen)
    except StoreError as error:
        raise InputError(str(error)) from None


def read_info(path: Path, listen: Listener = ignore) -> RunInfo:
    """What was planned, without the cost of reading the samples."""
    return read_document(path / INFO, RunInfo, listen)


def read_run(path: Path, listen: Listener = ignore) -> Run:
    """Every planned case has a result: `interrupted` if missing, `invalid_output` if damaged."""
    folder, info = RunFolder(path), read_info(path, listen)
    resume = f"orch run --resume {printable(shlex.quote(str(path)))}"
    absence = (
        "not measured yet: the run is under way."
        if folder.is_under_way()
        else f"the run ended first. Finish it with: {resume}"
    )
    records, _ = _read_all(path / DEVICES, DeviceRecord, listen)
    found, damaged = _read_all(path / CASES, CaseResult, listen)
    stored = {each.case.key: each for each in sorted(found, key=lambda each: each.finished_at)}
    timed = {(each.case.device, each.member) for each in stored.values() if each.is_timed}
    devices = {record.name: record for record in records}
    devices |= {record.name: record for record in records if (record.name, record.member) in timed}

    def stand_in(case: Case) -> CaseResult:
        damage = damaged.get(folder.case_path(case)) if damaged else None
        status: Status = "invalid_output" if damage else "interrupted"
        return CaseResult(
            case=case,
            status=status,
            message=damage or absence,
            emulated=case.device in devices and devices[case.device].emulated,
            finished_at=info.started_at,
            workload=None,
        )

    planned = {
        case.key: with_planned_kind(stored.get(case.key) or stand_in(case), case)
        for case in info.planned
    }
    unplanned = [result for key, result in stored.items() if key not in planned]
    return Run(
        info=info,
        devices=devices,
        members=tuple(record for record in records if record.member),
        results=tuple(in_parts([*planned.values(), *unplanned])),
        path=path,
        unknown=frozenset(planned.keys() - stored.keys()),
    )


def read_runs(paths: Iterable[Path], listen: Listener) -> list[Run]:
    """A run that cannot be read is reported and skipped."""
    return [read_run(path, listen) for path in paths if _unless_unreadable(path, listen)]


def _from_the_end(runs: list[Path], ref: str, skipping: Listener | None, subject: Subject) -> Path:
    results = runs[0].parent
    if len(runs) <= _FROM_THE_END[ref]:
        raise InputError(f"{results}: only one run, so no previous. Make one with orch run.")
    alike = _newest_first(runs, subject)
    counted = (run for run in alike if not skipping or _unless_unreadable(run, skipping))
    if found := next(islice(counted, _FROM_THE_END[ref], None), None):
        return found
    raise InputError(
        f"{results}: too few runs can be read for a {ref} one. Make one with orch run, or give "
        "an id: orch run and orch model each count their own."
    )


def _newest_first(runs: list[Path], subject: Subject) -> Iterator[Path]:
    """Those of this subject, or all if there is none. Each is opened only when it is asked for."""
    others = []
    for run in reversed(runs):
        if _subject_of(run) in (subject, None):
            yield run
        else:
            others.append(run)
    if len(others) == len(runs):
        yield from others


def _subject_of(path: Path) -> str | None:
    """None if it cannot be read. Validating thousands of plans for one word would take seconds."""
    with suppress(OSError, StoreError):
        stated = _STATED_SUBJECT.search((path / INFO).read_bytes())
        if stated and (word := stated[1].decode()) in get_args(Subject):
            return word
        return read_info(path).request.subject
    return None


def _unless_unreadable(path: Path, listen: Listener) -> RunInfo | None:
    try:
        return read_info(path)
    except StoreError as error:
        listen(Notice(f"Skipped a run. {error}"))
        return None


def _read_all(
    folder: Path, model: type[Document], listen: Listener
) -> tuple[list[Document], dict[Path, str]]:
    documents, damaged = [], {}
    if folder.exists() and not os.access(folder, os.R_OK | os.X_OK):
        listen(Notice(f"{folder}: cannot list it. Restore it from a copy or mend its rights."))
    # Hidden files are unfinished writes, or the `._` twins that macOS adds to copies.
    for path in sorted(folder.glob("[!.]*.json")):
        try:
            documents.append(read_document(path, model, listen))
        except StoreError as error:
            damaged[path] = str(error)
            listen(Notice(str(error)))
    return documents, damaged


def _is_run(path: Path) -> bool:
    if path.name.startswith(".") or path.name in _NOT_RUNS:
        return False
    return path.is_dir() if _RUN_ID.fullmatch(path.name) else _holds_info(path)


def _id_of(path: Path) -> str:
    if _RUN_ID.fullmatch(path.name):
        return path.name
    try:
        return read_info(path).run_id
    except StoreError:
        return f"{UNDATED}{path.name}"


def _holds_info(path: Path) -> bool:
    return os.path.isfile(path / INFO)

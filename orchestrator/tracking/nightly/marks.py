"""What `orch nightly` stores: marks under `RESULTS/baselines/`, and each night's verdicts."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AwareDatetime, StringConstraints

from orchestrator.results.store.documents import read_document, write_document
from orchestrator.schema.base import Model
from orchestrator.schema.errors import StoreError
from orchestrator.schema.events import Listener, Notice
from orchestrator.schema.results import Case, Run, new_run_id
from orchestrator.tracking.compare.models import Change

Cause = Literal["first", "improved", "accepted"]


class Pin(Model):
    case: Case
    hardware: dict[str, str]
    """Two controllers may give one name to unlike devices, and each keeps its own baseline."""


class Mark(Model):
    """Makes one run the baseline of some cases. Marks are only ever added, so copies merge."""

    format_version: Literal[1] = 1
    made_at: AwareDatetime
    cause: Cause
    note: str | None = None
    run: Annotated[str, StringConstraints(pattern=r"^[^/.][^/]*$")]
    """The name of its folder."""
    pins: tuple[Pin, ...]


class Night(Model):
    """Kept in the folder of the run that it judges."""

    format_version: Literal[1] = 1
    threshold: float
    changes: tuple[Change, ...]


_MARKS = "baselines"
_NIGHT = "verdicts.json"


def add_mark(results: Path, mark: Mark) -> None:
    write_document(results / _MARKS / f"{new_run_id(mark.made_at)}-{mark.cause}.json", mark)


def read_marks(results: Path) -> list[Mark]:
    """A damaged one is an error: passing over it would move baselines unnoticed."""
    paths = sorted((results / _MARKS).glob("[!.]*.json"))
    try:
        return [read_document(path, Mark) for path in paths]
    except StoreError as error:
        raise StoreError(
            f"{error}\nIt records baselines. If it is lost, delete it: its cases then go back to "
            "an earlier baseline, or start afresh."
        ) from None


def save_night(run: Path, night: Night) -> None:
    write_document(run / _NIGHT, night)


def is_nightly(run: Path) -> bool:
    return (run / _NIGHT).is_file()


def read_night(run: Path) -> Night:
    return read_document(run / _NIGHT, Night)


def stored_changes(runs: Sequence[Run], listen: Listener) -> list[Change]:
    """What `orch nightly` said of each case's latest result, where that is a nightly run's."""
    latest: dict[object, Change] = {}
    for run in runs:
        for result in run.results:
            latest.pop(result.case.key, None)
        if is_nightly(run.path):
            try:
                latest |= {change.key: change for change in read_night(run.path).changes}
            except StoreError as error:
                listen(Notice(str(error)))
    return list(latest.values())

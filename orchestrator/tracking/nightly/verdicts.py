"""Each night's verdicts, which are kept in the folder of the run that they judge."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from orchestrator.results.store.documents import read_document, write_document
from orchestrator.schema.base import Model
from orchestrator.schema.errors import StoreError
from orchestrator.schema.events import Listener, Notice
from orchestrator.schema.results import Run
from orchestrator.tracking.compare.models import Change
from orchestrator.tracking.nightly.commands import Command
from orchestrator.tracking.nightly.marks import Pin

_NIGHT = "verdicts.json"


class Missed(Model):
    """A baseline whose case a night owed and did not measure."""

    pin: Pin
    commands: tuple[Command, ...]
    """The earlier commands for whose sake it was owed. `orch accept` drops it for those alone."""


class Night(Model):
    format_version: Literal[3] = 3
    threshold: float
    changes: tuple[Change, ...]
    missed: tuple[Missed, ...] = ()


def save_night(run: Path, night: Night) -> None:
    write_document(run / _NIGHT, night)


def is_nightly(run: Path) -> bool:
    return (run / _NIGHT).is_file()


def read_night(run: Path) -> Night:
    return read_document(run / _NIGHT, Night)


def latest_changes(runs: Sequence[Run], listen: Listener) -> list[Change]:
    """Returns what `orch nightly` said of each case's latest result, where that is a night's."""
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

"""The marks under `RESULTS/baselines/`, and the verdicts in a nightly run's folder."""

from pathlib import Path

from orchestrator.errors import StoreError
from orchestrator.schema.baselines import Mark, Night
from orchestrator.store.documents import read_document, write_document
from orchestrator.store.runs import new_run_id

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

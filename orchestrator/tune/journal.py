"""A search's file: one line of JSON for each thing that happened, so that it can be resumed."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json, to_json

from orchestrator.results.store.documents import storing
from orchestrator.results.store.migrations import migrate_search
from orchestrator.schema.errors import StoreError, first_problem
from orchestrator.schema.events import Listener, Notice
from orchestrator.system.files import SEARCHES, write_atomically
from orchestrator.tune.models import End, Entry, Start, TimedSeries, Trial
from orchestrator.tune.state import SearchState

_ENTRY: TypeAdapter[Entry] = TypeAdapter(Entry)


class Journal:
    """A search's file, and the state that its lines give."""

    def __init__(self, path: Path, start: Start) -> None:
        self.path, self.start, self.state = path, start, SearchState()

    @classmethod
    def create(cls, results: Path, start: Start) -> "Journal":
        path = results / SEARCHES / f"{start.search_id}-{start.identity}.jsonl"
        with storing(path):
            write_atomically(path, _line(start))
        return cls(path, start)

    @classmethod
    def read(cls, path: Path) -> "Journal":
        """Reads a journal, without a last line that a crash cut short. Raises StoreError."""
        try:
            start, *entries = _entries(path.read_bytes().split(b"\n")[:-1])
            if not isinstance(start, Start):
                raise ValueError
            journal = cls(path, start)
            for entry in entries:
                if not isinstance(entry, Start):
                    journal.state.add(entry)
        except OSError as error:
            raise StoreError(f"{path}: cannot read it ({error.strerror}).") from error
        except (ValueError, LookupError) as error:
            cause = (
                first_problem(error) if isinstance(error, ValidationError) else "lines are missing"
            )
            raise StoreError(f"{path}: damaged ({cause[:200]}).") from None
        return journal

    def add(self, *entries: Trial | TimedSeries | End) -> None:
        with storing(self.path), self.path.open("ab") as file:
            file.write(b"".join(map(_line, entries)))
        for entry in entries:
            self.state.add(entry)

    def drop_torn_line(self) -> None:
        """Removes a last line that a crash cut short, so that more can be added."""
        with storing(self.path):
            os.truncate(self.path, self.path.read_bytes().rindex(b"\n") + 1)


def last_journal(results: Path, identity: str, listen: Listener) -> Journal | None:
    """Returns the newest journal of the search with this identity, if it can be read."""
    paths = sorted((results / SEARCHES).glob(f"*-{identity}.jsonl"))
    try:
        return Journal.read(paths[-1]) if paths else None
    except StoreError as error:
        listen(Notice(f"{error} That search starts again."))
        return None


def finished_journals(results: Path, kernels: set[str]) -> Iterator[Journal]:
    """Yields, for each case of these kernels, the newest finished journal that can be read."""
    seen = set()
    for path in sorted((results / SEARCHES).glob("*.jsonl"), reverse=True):
        with suppress(OSError, ValueError, LookupError, StoreError), path.open("rb") as file:
            (start,) = _entries([file.readline()])
            if not isinstance(start, Start):
                continue
            case = start.case
            is_wanted = case.kernel in kernels and case.key not in seen
            if is_wanted and (journal := Journal.read(path)).state.end:
                seen.add(case.key)
                yield journal


def _entries(lines: list[bytes]) -> list[Entry]:
    parsed = [from_json(line) for line in lines]
    with suppress(TypeError, AttributeError):  # What is damaged is left for validation to describe.
        migrate_search(parsed)
    return [_ENTRY.validate_json(to_json(line), extra="ignore") for line in parsed]


def _line(entry: Entry) -> bytes:
    return entry.model_dump_json().encode() + b"\n"

"""Which runs the user means by OLD and NEW."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from pathlib import Path

from orchestrator.results.store.folder import INFO
from orchestrator.results.store.runs import find_run, list_runs, read_run
from orchestrator.schema.errors import InputError, StoreError
from orchestrator.schema.events import Listener, Notice
from orchestrator.schema.results import Run

_NEWER_RUNS = {"latest": 0, "previous": 1}


@dataclass(frozen=True)
class Chosen:
    path: Path
    run: Run
    stands_in: bool = False
    """For a later run that cannot be read."""


def choose_runs(refs: Sequence[str], results: Path, listen: Listener) -> list[Chosen]:
    """`latest` and `previous` count the readable runs. A folder of runs stands for its latest."""

    @cache
    def readable(path: Path) -> Chosen | None:
        try:
            return Chosen(path, read_run(path, listen))
        except StoreError as error:
            listen(Notice(f"Skipped a run. {error}"))
            return None

    def choose(ref: str) -> Chosen:
        if ref in _NEWER_RUNS:
            return _from_the_end(results, ref, readable)
        if ref and Path(ref).is_dir() and not Path(ref, INFO).exists() and list_runs(Path(ref)):
            return _from_the_end(Path(ref), "latest", readable)
        path = find_run(results, ref)
        try:
            return Chosen(path, read_run(path, listen))
        except StoreError as error:
            raise InputError(str(error)) from None

    return list(map(choose, refs))


def _from_the_end(results: Path, ref: str, readable: Callable[[Path], Chosen | None]) -> Chosen:
    meant = find_run(results, ref)
    newest_first = filter(None, map(readable, reversed(list_runs(results))))
    if found := next(islice(newest_first, _NEWER_RUNS[ref], None), None):
        return replace(found, stands_in=found.path != meant)
    raise InputError(
        f"{results}: too few runs can be read for a {ref} one. Make one with orch run."
    )

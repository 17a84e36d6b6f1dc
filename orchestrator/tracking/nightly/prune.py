"""`orch prune`: remove the stored objects that no recent run, baseline or run under way needs."""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orchestrator.kinds.kind import Stored
from orchestrator.kinds.registry import kind_named
from orchestrator.results.store.documents import Document, read_document
from orchestrator.results.store.folder import RunFolder
from orchestrator.results.store.objects import list_objects, object_path
from orchestrator.results.store.runs import UNDATED, read_info, read_run, runs_by_id
from orchestrator.schema.base import grouped
from orchestrator.schema.errors import InputError, StoreError
from orchestrator.schema.events import Notice, Progress
from orchestrator.schema.results import CaseResult
from orchestrator.tracking.nightly.baselines import Baselines, folder_of

# A file's time comes from a coarser clock than ours.
_CLOCK_SLACK_S = 0.05


@dataclass(frozen=True)
class Pruned:
    removed: dict[Path, int]
    """With their sizes in bytes."""
    kept: int


def prune_objects(results: Path, keep: int, dry_run: bool) -> Pruned:
    """Removes what is not needed. A pruned run can be reported and compared, but not rerun."""
    now = time.time()
    objects, runs = list_objects(results), runs_by_id(results)
    if not runs:
        raise InputError(f"{results}: no runs here. Name the folder of runs with --results DIR.")
    under_way = [run for copies in runs.values() for run in copies if RunFolder(run).is_under_way()]
    # A run that cannot be dated may be among the newest.
    kept_ids = [*runs][max(len(runs) - keep, 0) :] + [n for n in runs if n.startswith(UNDATED)]
    try:
        starts = [read_info(run).started_at.timestamp() for run in under_way]
        if max(starts, default=now) > time.time():
            raise StoreError("The clock was set back during a run. Wait until that run ends.")
        kept = {*under_way, *(run for run_id in kept_ids for run in runs[run_id])}
        needed = _needed([*_baseline_results(results), *_kept_results(kept)], results, objects)
    except StoreError as error:
        raise StoreError(f"Nothing was pruned. {error}") from None
    # A run stores its objects before the results that name them, and touches those it shares.
    in_use_since = min([now, *starts]) - _CLOCK_SLACK_S
    removed = {}
    for sha256, path in sorted(objects.items()):
        with suppress(FileNotFoundError):
            status = path.stat()
            if sha256 not in needed and status.st_mtime < in_use_since:
                if not dry_run:
                    path.unlink()
                removed[path] = status.st_size
    return Pruned(removed, len(objects) - len(removed))


def _refuse(event: Progress | Notice) -> None:
    """Makes a notice an error: a damaged file, or one with newer keys, may name any object."""
    if isinstance(event, Notice):
        raise StoreError(event.text)


def _kept_results(runs: Iterable[Path]) -> Iterator[CaseResult]:
    for run in sorted(runs):
        try:
            yield from read_run(run, _refuse).results
        except StoreError as error:
            raise StoreError(
                f"{error}\nTo prune without {run}, delete that run or lower --keep."
            ) from None


def _baseline_results(results: Path) -> Iterator[CaseResult]:
    for name, pinned in grouped(Baselines.read(results), lambda each: each.run).items():
        if not (results / name).exists():
            found = folder_of(results, name)
            fix = f"Rename {found} back" if found.exists() else "Restore it"
            raise StoreError(
                f"{results / name} is a baseline, and is missing. {fix}, or choose a baseline "
                "anew with orch accept RUN --all."
            )
        keys = {baseline.pin.case.key for baseline in pinned}
        own = [each for each in read_run(results / name, _refuse).results if each.case.key in keys]
        if len(own) < len(keys) or any(each.status != "ok" for each in own):
            raise StoreError(
                f"A baseline in {results / name} is damaged. Restore it from a copy, or choose "
                "another with orch accept."
            )
        yield from own


def _needed(cases: Iterable[CaseResult], results: Path, objects: dict[str, Path]) -> set[str]:
    documents: dict[str, Any] = {}

    def read(sha256: str, model: type[Document]) -> Document | None:
        if sha256 in objects and sha256 not in documents:
            documents[sha256] = read_document(object_path(results, sha256), model, _refuse)
        return documents.get(sha256)

    needed: set[str] = set()
    for result in cases:
        if result.build and result.artifacts:
            stored = Stored(results, result, result.build, result.artifacts)
            needed.update(filter(None, kind_named(result.case.kind).objects(stored, read)))
    return needed

"""`orch prune`: remove the stored objects that no recent run, baseline or run under way needs."""

import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from orchestrator.results.store.documents import read_document
from orchestrator.results.store.folder import RunFolder
from orchestrator.results.store.objects import list_objects
from orchestrator.results.store.runs import list_runs, read_info, read_run
from orchestrator.schema.base import grouped
from orchestrator.schema.errors import InputError, StoreError
from orchestrator.schema.events import Listener, Notice
from orchestrator.schema.layout import Layout
from orchestrator.schema.results import CaseResult
from orchestrator.tracking.nightly.baselines import Baselines, read_marks

# A file's time comes from a coarser clock than ours.
_CLOCK_SLACK_S = 0.05


@dataclass(frozen=True)
class Pruned:
    removed: dict[Path, int]
    """With their sizes in bytes."""
    kept: int


def prune_objects(results: Path, keep: int, dry_run: bool, listen: Listener) -> Pruned:
    """Samples and verdicts stay: a pruned run can be reported and compared, but not rerun."""
    in_use_since = time.time()
    objects, runs = list_objects(results), list_runs(results)
    if not runs:
        raise InputError(f"{results}: no runs here. Name the folder of runs with --results DIR.")
    under_way = [run for run in runs if RunFolder(run).is_under_way()]
    # A run stores its objects before the results that name them, and touches those it shares.
    for run in under_way:
        in_use_since = min(in_use_since, read_info(run).started_at.timestamp())
    needed = _needed(_baseline_results(results, listen), objects)
    for run in {*runs[max(len(runs) - keep, 0) :], *under_way}:
        try:
            needed |= _needed(read_run(run, listen).results, objects)
        except StoreError as error:
            raise StoreError(
                f"Nothing was pruned: a run to keep is unreadable. {error}\n"
                "To prune without it, delete that run or lower --keep."
            ) from None
    removed = {}
    for sha256, path in sorted(objects.items()):
        with suppress(FileNotFoundError):
            status = path.stat()
            if sha256 not in needed and status.st_mtime < in_use_since - _CLOCK_SLACK_S:
                if not dry_run:
                    path.unlink()
                removed[path] = status.st_size
    return Pruned(removed, len(objects) - len(removed))


def _baseline_results(results: Path, listen: Listener) -> list[CaseResult]:
    found = []
    for name, pinned in grouped(Baselines(read_marks(results)), lambda b: b.mark.run).items():
        keys = {baseline.pin.case.key for baseline in pinned}
        if not (results / name).exists():
            listen(Notice(f"{results / name}: missing, though it is a baseline."))
            continue
        own = [each for each in read_run(results / name, listen).results if each.case.key in keys]
        if any(each.status != "ok" for each in own):
            raise StoreError(
                f"Nothing was pruned: a baseline in {results / name} is damaged. Restore it from "
                "a copy, or choose another with orch accept."
            )
        found += own
    return found


def _needed(results: Iterable[CaseResult], objects: dict[str, Path]) -> set[str]:
    needed, layouts = set(), set()
    for result in results:
        if result.build and (artifacts := result.artifacts):
            builds = filter(None, (result.build, artifacts.oracle))
            needed |= {artifacts.kernel, artifacts.assembly, *(b.object_sha256 for b in builds)}
            layouts.add(artifacts.layout)
    for sha256 in layouts & objects.keys():
        needed.update(read_document(objects[sha256], Layout).data)
    return needed | layouts

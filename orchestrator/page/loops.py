"""Each variant's hot loop, once for all the devices that ran the same code."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from orchestrator.kinds.kernel.benchmark import stored_code
from orchestrator.machine_code.models import HotLoop
from orchestrator.machine_code.reading import hot_loop
from orchestrator.results.models import Row
from orchestrator.schema.build import Build
from orchestrator.schema.errors import BuildError, StoreError
from orchestrator.schema.results import Artifacts, CaseResult, Run

Loops = Mapping[str, HotLoop | str]
"""By the object's hash: its hot loop, or a sentence on why there is none to show."""


@dataclass(frozen=True)
class Listing:
    row: Row
    build: Build
    loop: HotLoop | str
    devices: list[str] = field(default_factory=list)


def listings_of(
    rows: Sequence[Row], results: Sequence[CaseResult], loops: Loops
) -> dict[str, list[Listing]]:
    """By kernel and target. `results` are those of `rows`."""
    groups: dict[str, dict[object, Listing]] = {}
    for row, result in zip(rows, results, strict=True):
        if (build := result.build) and row.dtype:
            loop = loops[build.object_sha256] if result.artifacts else "No assembly was kept."
            group = groups.setdefault(f"{row.kernel_label} for {build.cpu} ({build.triple})", {})
            key = row.variant, row.llvm, build.object_sha256
            group.setdefault(key, Listing(row, build, loop)).devices.append(row.device)
    return {title: list(group.values()) for title, group in groups.items()}


def loops_of(results: Path, runs: Sequence[Run]) -> Loops:
    builds = {
        result.build.object_sha256: (result.artifacts, result.build)
        for run in runs
        for result in run.results
        if result.artifacts and result.build and result.case.dtype
    }
    return {sha256: _loop(results, *build) for sha256, build in builds.items()}


def _loop(results: Path, artifacts: Artifacts, build: Build) -> HotLoop | str:
    try:
        kernel, kernel_object = stored_code(results, artifacts, build)
        loop = hot_loop(kernel_object, build, kernel.signature)
    except BuildError as error:
        return f"The code could not be read. {error}"
    except (StoreError, OSError):
        return "The assembly is no longer stored: it was pruned, damaged, or left out of a copy."
    return loop or "The code has no loop and no arithmetic of its own."

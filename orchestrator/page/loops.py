"""Each variant's hot loop, once for all the devices that ran the same code."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

from orchestrator.kinds.kernel.stored import stored_code
from orchestrator.machine_code.models import HotLoop
from orchestrator.machine_code.reading import hot_loop
from orchestrator.page.addresses import case_address
from orchestrator.results.models import Row
from orchestrator.schema.build import Build
from orchestrator.schema.errors import BuildError, StoreError
from orchestrator.schema.results import Artifacts, CaseResult, Run

Loops = Mapping[str, HotLoop | str]
"""By the object's hash: its hot loop, or a sentence on why there is none to show."""


@dataclass(frozen=True)
class Listing:
    build: Build
    loop: HotLoop | str
    rows: list[Row] = field(default_factory=list)
    """One for each device that ran this code."""

    @property
    def devices(self) -> list[str]:
        return [row.device for row in self.rows]

    @property
    def address(self) -> str:
        return case_address("loop", self.rows[0])


def listings_of(
    rows: Sequence[Row], results: Sequence[CaseResult], loops: Loops
) -> dict[str, list[Listing]]:
    """Returns the listings by kernel and target. `results` are those of `rows`."""
    groups: dict[str, dict[object, Listing]] = {}
    for row, result in zip(rows, results, strict=True):
        if (build := result.build) and row.kind == "kernel":
            loop = loops[build.object_sha256] if result.artifacts else "No assembly was kept."
            group = groups.setdefault(f"{row.kernel_label} for {build.cpu} ({build.triple})", {})
            key = row.variant, row.llvm, build.object_sha256
            group.setdefault(key, Listing(build, loop)).rows.append(row)
    return {title: list(group.values()) for title, group in groups.items()}


def loops_of(results: Path, runs: Sequence[Run]) -> Loops:
    builds = {
        result.build.object_sha256: (result.artifacts, result.build)
        for run in runs
        for result in run.results
        if result.artifacts and result.build and result.case.kind == "kernel"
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


def diff_stretches(diff: Sequence[str]) -> list[tuple[str, list[str]]]:
    """Splits a unified diff into runs of lines that are `added`, `removed`, `same` or a `hunk`."""
    kinds = {"+": "added", "-": "removed", "@": "hunk"}
    stretches = groupby(diff, key=lambda line: kinds.get(line[:1], "same"))
    return [(kind, list(lines)) for kind, lines in stretches]

"""Each variant's hot loop, once for all the devices that ran the same code."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from orchestrator.results.models import Row
from orchestrator.schema.build import Build
from orchestrator.schema.results import CaseResult
from orchestrator.toolchain.code.loops import HotLoop

Loops = Mapping[str, HotLoop | str]
"""By the assembly's hash: its hot loop, or a sentence on why there is none to show."""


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
        if build := result.build:
            loop = loops[result.artifacts.assembly] if result.artifacts else "No assembly was kept."
            group = groups.setdefault(f"{row.kernel_label} for {build.cpu} ({build.triple})", {})
            key = row.variant, row.llvm, build.object_sha256
            group.setdefault(key, Listing(row, build, loop)).devices.append(row.device)
    return {title: list(group.values()) for title, group in groups.items()}

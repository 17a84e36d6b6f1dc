"""From each released format of a document to the next. Files on disk are never rewritten.

A document's `format_version` is that of the release in which its own fields last changed.
"""

import re
from collections.abc import Callable
from typing import Any

from orchestrator.schema.base import Model
from orchestrator.schema.layout import Layout
from orchestrator.schema.results import CaseResult, DeviceRecord, RunInfo

_LAYER = re.compile(r"(conv|depthwise|matmul|add|\w+pool)_\d\w+_[0-9a-f]{8}")


def _run_to_2(run: dict[str, Any]) -> None:
    """In format 1, only its kernels' names tell that a run is of a network's layers."""
    if run["planned"] and all(_LAYER.fullmatch(case["kernel"]) for case in run["planned"]):
        run["request"]["subject"] = "layers"
    run["format_version"] = 2


def _device_to_2(record: dict[str, Any]) -> None:
    record["format_version"] = 2


def _case_to_2(result: dict[str, Any]) -> None:
    result["format_version"] = 2


def _layout_to_2(layout: dict[str, Any]) -> None:
    """No padding could be declared, and this much past each buffer could be read."""
    for region in layout["regions"]:
        region["padding"] = 256
    layout["format_version"] = 2


STEPS: dict[tuple[type[Model], int], Callable[[dict[str, Any]], None]] = {
    (DeviceRecord, 1): _device_to_2,
    (RunInfo, 1): _run_to_2,
    (CaseResult, 1): _case_to_2,
    (Layout, 1): _layout_to_2,
}
"""By model and the version that the step reads. It changes the parsed JSON in place."""

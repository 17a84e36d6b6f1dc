"""From each released format of a document to the next. Files on disk are never rewritten.

A document's `format_version` is that of the release in which its own fields last changed.
Each step changes the parsed JSON in place.
"""

import hashlib
import re
from collections.abc import Callable
from typing import Any

from orchestrator.schema.case import Case
from orchestrator.schema.kernel import NAMED_MODELS
from orchestrator.schema.metrics import metrics_of_one_call
from orchestrator.schema.results import CaseResult

Json = dict[str, Any]

_LAYER = re.compile(r"(conv|depthwise|matmul|add|\w+pool)_\d\w+_[0-9a-f]{8}")
_NAMED_FIGURES = ("cycles", "instructions", "exact_instructions", "cpu_ns", "peak_rss_bytes")


def migrate(model: str, document: Json) -> None:
    """Brings the parsed JSON of the model with this name up to today's format."""
    while step := _STEPS.get((model, document["format_version"])):
        step(document)
        document["format_version"] += 1


def with_planned_kind(result: CaseResult, planned: Case) -> CaseResult:
    """Gives a result its plan's kind: in format 2, a model's result looks like a program's."""
    if result.case.kind == planned.kind:
        return result
    return result.model_copy(update={"case": planned})


def migrate_search(lines: list[Json]) -> None:
    """Brings the lines of a search's journal up to today's format, which the first one states."""
    if lines[0].get("format_version") == 2:
        migrate("Start", lines[0])
        for line in lines[1:]:
            _search_line_to_3(line)


def _unchanged(document: Json) -> None:
    """The step for a format that only added optional keys."""


def _run_to_2(run: Json) -> None:
    """In format 1, only its kernels' names tell that a run is of a network's layers."""
    if run["planned"] and all(_LAYER.fullmatch(case["kernel"]) for case in run["planned"]):
        run["request"]["subject"] = "layers"


def _layout_to_2(layout: Json) -> None:
    """No padding could be declared, and this much past each buffer could be read."""
    for region in layout["regions"]:
        region["padding"] = 256


def _case_to_3(case: Json) -> None:
    case["kind"] = "kernel" if case["dtype"] else "program"


def _run_to_3(run: Json) -> None:
    """Models never shared a run with other kinds, and theirs had a longer time limit."""
    request = run["request"]
    run["named"], run["baseline"] = None, request["baseline"]
    if request["baseline"] == "opt0_llc0":
        request["baseline"] = None
    has_models = any(n in NAMED_MODELS or n.lower().endswith(".onnx") for n in request["kernels"])
    for case in run["planned"]:
        _case_to_3(case)
        if has_models and not case["dtype"]:
            case["kind"], run["timeout_s"] = "model", 600.0


def _result_to_3(result: Json) -> None:
    """The oracle had the layout and the threads of the case that it checked."""
    case, artifacts = result["case"], result.get("artifacts")
    _case_to_3(case)
    if not case["dtype"]:
        result["workload"] = None
    if artifacts and artifacts.get("oracle"):
        artifacts["oracle_layout"] = artifacts["layout"]
        artifacts["oracle_threads"] = case.get("threads", 1)
    _launches_to_3([*result.get("launches", ()), *result.get("baseline_launches", ())])


def _launches_to_3(launches: list[Json]) -> None:
    for launch in launches:
        figures = {name: launch.pop(name, None) for name in _NAMED_FIGURES}
        calls = launch["calls"] * len(launch["batch_ns"])
        launch["metrics"] = metrics_of_one_call(figures, calls)


def _mark_to_3(mark: Json) -> None:
    for pin in mark["pins"]:
        _case_to_3(pin["case"])


def _night_to_3(night: Json) -> None:
    for change in night["changes"]:
        _case_to_3(change)
        has_failed = change.get("status") not in (None, "ok", "skipped")
        is_bad = change.get("verdict") == "regression" or change.get("presence") == "unknown"
        change["alarm"] = has_failed or is_bad
        if change.get("old_instructions") or change.get("new_instructions"):
            change["metric"] = "exact_instructions"
        elif (change.get("old_ns") or change.get("new_ns")) and not change.get("emulated"):
            change["metric"] = "time"


def _search_to_3(start: Json) -> None:
    _case_to_3(start["case"])


def _search_line_to_3(line: Json) -> None:
    """A trial's code was one short digest. A series was a heat, and its results were lanes."""
    if line.get("kind") == "trial" and line.get("code"):
        line["code"] = {"object_sha256": hashlib.sha256(line["code"].encode()).hexdigest()}
    elif line.get("kind") == "heat":
        line["kind"], line["results"] = "series", line.pop("lanes", [])
        for result in line["results"]:
            _launches_to_3(result.get("launches", ()))
        if line.get("stage") == "fresh" and line["results"]:
            line["best"] = line["results"][-1].get("trial")


_STEPS: dict[tuple[str, int], Callable[[Json], None]] = {
    ("DeviceRecord", 1): _unchanged,
    ("RunInfo", 1): _run_to_2,
    ("CaseResult", 1): _unchanged,
    ("Layout", 1): _layout_to_2,
    ("Mark", 1): _unchanged,
    ("Night", 1): _unchanged,
    ("RunInfo", 2): _run_to_3,
    ("CaseResult", 2): _result_to_3,
    ("Mark", 2): _mark_to_3,
    ("Night", 2): _night_to_3,
    ("Start", 2): _search_to_3,
}
"""By the model's name and the version that the step reads."""

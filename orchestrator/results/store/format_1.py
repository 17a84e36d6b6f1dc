"""The migrations that need a run's objects, for what format 1 did not record."""

import re
from functools import lru_cache
from pathlib import Path

import numpy as np

from orchestrator.harness.data import numpy_type
from orchestrator.results.store.documents import read_document
from orchestrator.results.store.objects import object_path
from orchestrator.schema.errors import StoreError
from orchestrator.schema.layout import Layout
from orchestrator.schema.results import CaseResult, Check


def without_counted_work(definition: bytes) -> bytes:
    """Returns a kernel's JSON as format 1 had it for a bare file, whose work it did not count."""
    return re.sub(rb'"work":\d+', b'"work":null', definition)


def unrecorded_check(result: CaseResult, results: Path) -> Check | None:
    """Returns what the check of a result with none on record was, if that can be told."""
    if result.status != "ok" or not (result.build and result.artifacts):
        return None
    if oracle := result.artifacts.oracle:
        # What the others were compared with stayed on the device, and may have been all NaN.
        is_oracle = oracle.object_sha256 == result.build.object_sha256
        return Check(unchecked="itself") if is_oracle else None
    return _against_reference(results, result.artifacts.layout)


@lru_cache(maxsize=4096)
def _against_reference(results: Path, layout_sha256: str) -> Check | None:
    try:
        outputs = read_document(object_path(results, layout_sha256), Layout).outputs
        finite = [
            np.isfinite(np.fromfile(object_path(results, o.expected), numpy_type(o.dtype)))
            for o in outputs
            if o.expected
        ]
    except StoreError:
        return None
    if not outputs:
        return Check(unchecked="no_outputs")
    if not all(each.any() for each in finite):
        return Check(unchecked="not_finite")
    return Check() if all(each.all() for each in finite) else None

"""From a bundle to what the conductor runs. The script's grammar is in its c/stage.c."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from orchestrator.devices.jobs import Contender
from orchestrator.kinds.model.tensors import TensorReader
from orchestrator.kinds.program.output import REPORT, OutputReader, read_record
from orchestrator.results.store.documents import read_document
from orchestrator.results.store.objects import object_path
from orchestrator.schema.layout import file_name
from orchestrator.schema.program import Bundle
from orchestrator.schema.results import CaseResult
from orchestrator.toolchain.cache import cached_text

# Rounds do the repeating. As a variable it gives way to the same flag in the user's `argv`.
_MIN_TIME = ("env", "BENCHMARK_MIN_TIME", "0.05")


def contender_of(bundle: Bundle, locate: Callable[[str], Path], threads: int) -> Contender:
    """`locate` finds a file by its hash."""
    words = [w for name, sha256 in bundle.files.items() for w in ("file", file_name(sha256), name)]
    words += ["stdin", bundle.stdin] if bundle.stdin else []
    words += [word for variable in bundle.env.items() for word in ("env", *variable)]
    flags = []
    if bundle.timing.kind == "google-benchmark":
        words += _MIN_TIME
        flags = [f"--benchmark_out=../{REPORT}", "--benchmark_out_format=json"]
        if only := bundle.timing.only:
            literal = re.sub(r"[][\\.^$|()*+?{}]", r"\\\g<0>", only)
            flags.append(f"--benchmark_filter=^{literal}$")
    words += ["run", f"./{bundle.executable}", *bundle.argv, *flags]
    reader = (
        TensorReader(bundle.outputs, locate) if bundle.outputs else OutputReader(bundle, locate)
    )
    return Contender(
        cached_text("script", "".join(f"{word}\0" for word in words)),
        read_record,
        arguments=reader.streams,
        files={file_name(sha256): locate(sha256) for sha256 in bundle.files.values()},
        threads=threads,
        read_output=reader.read,
        judge=reader.judge if isinstance(reader, OutputReader) else None,
        can_be_metered=bundle.timing.kind == "wall" and not bundle.outputs,
    )


def stored_program(results: Path, sha256: str, result: CaseResult) -> Contender:
    """For the one benchmark of it that the result is of."""
    bundle = read_document(object_path(results, sha256), Bundle)
    timing = bundle.timing.model_copy(update={"only": result.part})
    bundle = bundle.model_copy(update={"timing": timing})
    return contender_of(bundle, partial(object_path, results), result.case.threads)

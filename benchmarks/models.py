"""Whole models: the `mlir` engine beside ONNX Runtime and IREE, and what a build costs."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import psutil

from benchmarks.local import LocalBench
from benchmarks.onnx_runtime import OnnxRuntime
from benchmarks.targets import Figure, report
from orchestrator.display import units
from orchestrator.kinds.model.benchmark import IREE, ONNX_RUNTIME, name_of, what_if_of
from orchestrator.kinds.model.prepare.model import prepare
from orchestrator.kinds.tuned import USUAL_VARIANT
from orchestrator.results.statistics import paired_launches, ratio_interval
from orchestrator.runner.run import run
from orchestrator.schema.base import Params
from orchestrator.schema.events import ignore
from orchestrator.schema.request import Request
from orchestrator.system.files import cache_dir, tools_dir
from tests.support.command import ORCH
from tests.support.small_models import minilm

BUDGET_S, TURNS = 4.0, 21
MOST_BUILD_S, MOST_BUILD_BYTES = 120, 2_000_000_000


def main() -> bool:
    models: list[tuple[str, Params, float]] = [
        ("mobilenet_v2", {}, 1.25),
        ("resnet18", {}, 1.5),
        (minilm(), {"sequence_length": 128}, 1.5),
    ]
    with TemporaryDirectory() as name:
        engines = [figure for model in models for figure in _engines(*model, Path(name))]
        met = report("The mlir engine's time for a whole model", "peer", engines)
        apis = [_beside_the_api(source, params) for source, params, _ in models]
        met &= report(f"Our time for {OnnxRuntime.name}", "its Python API", apis)
        return report("MobileNet-v2 from an empty cache", "", [*_building(Path(name))]) and met


def _request(source: str, params: Params, **keys: object) -> Request:
    return Request(kernels=(source,), params={k: (v,) for k, v in params.items()}, **keys)


def _engines(source: str, params: Params, most: float, results: Path) -> Iterator[Figure]:
    request = _request(source, params, threads=(1, 2), budget_s=BUDGET_S, results=results)
    finished = run(request, ignore)
    if failed := [each.message for each in finished.results if not each.is_timed]:
        raise RuntimeError(failed)
    launches = {(each.case.variant, each.case.threads): each.launches for each in finished.results}
    for threads in (1, 2):
        for peer, limit in ((ONNX_RUNTIME, most), (IREE, 1)):
            pairs = paired_launches(launches[USUAL_VARIANT, threads], launches[peer, threads])
            times = [(ours.call_ns, theirs.call_ns) for ours, theirs in pairs]
            name = f"{name_of(source)}, {units.counted(threads, 'thread')}, {peer}"
            yield _figure(name, times, (0, limit) if threads == 1 else None)


def _beside_the_api(source: str, params: Params) -> Figure:
    bench, model = LocalBench(), prepare(source, what_if_of(params), None, ignore)
    feeds = {
        tensor.name: np.fromfile(path, tensor.type).reshape(tensor.shape)
        for tensor, path in zip(model.inputs, model.input_files.values(), strict=True)
    }
    peer, times = OnnxRuntime(source, feeds), []
    groups = bench.build(_request(source, params, variants=(ONNX_RUNTIME,)))
    for _ in range(TURNS):
        (result,) = bench.measure(groups, rounds=1)
        times.append((result.outcomes[0].launches[0].call_ns, peer.call_ns(result.core)))
    return _figure(name_of(source), times, (0.95, 1.05))


def _figure(
    name: str, times: list[tuple[float, float]], limits: tuple[float, float] | None
) -> Figure:
    ratio, (least, most) = ratio_interval(times), limits or (0, 0)
    return Figure(
        name,
        *(units.duration(median(column)) for column in zip(*times, strict=True)),
        f"{ratio.value:.2f} {units.margin(*ratio)}",
        "" if not limits else f"{least} to {most}" if least else f"≤ {most}",
        least <= ratio.value <= most if limits else None,
    )


def _building(folder: Path) -> Iterator[Figure]:
    """Downloads are kept. Memory is the most that orch and all its children held at once."""
    os.environ |= {
        "ORCH_TOOLS_DIR": str(tools_dir()),
        "ORCH_CACHE_DIR": str(folder / "cache"),
        "ORCH_WORKDIR": str(folder / "work"),
    }
    words = [*ORCH, "build", "-k", "mobilenet_v2", "--variant", USUAL_VARIANT]
    start, peak = time.perf_counter(), 0
    with psutil.Popen(words, cwd=folder, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(each.memory_info().rss for each in family))
            time.sleep(0.05)
    if process.returncode:
        raise RuntimeError("orch build failed")
    took_s = time.perf_counter() - start
    yield Figure("time", f"{took_s:.0f} s", "", "", f"< {MOST_BUILD_S} s", took_s < MOST_BUILD_S)
    yield Figure("memory", f"{peak / 1e9:.2f} GB", "", "", "< 2 GB", peak < MOST_BUILD_BYTES)

    def files_after_a_run() -> set[tuple[Path, int]]:
        command = [*ORCH, "model", "mobilenet_v2", "--run", "--budget", "0.01"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        paths = [*cache_dir().glob("builds/*/*"), *(folder / "work").iterdir()]
        return {(path, path.stat().st_ino) for path in paths}

    first = files_after_a_run()
    new = len(files_after_a_run() - first)
    yield Figure(
        "a second run's builds and uploads", str(new), "", f"of {len(first)}", "0", not new
    )


if __name__ == "__main__":
    sys.exit(0 if main() else 1)

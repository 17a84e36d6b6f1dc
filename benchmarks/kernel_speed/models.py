"""Whole models: the `mlir` engine beside ONNX Runtime and IREE, and what a build costs."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import psutil

import orchestrator
from benchmarks.peers.onnx_runtime import OnnxRuntime
from benchmarks.support.command import ORCH, output_of
from benchmarks.support.local import LocalBench, times_ns
from benchmarks.support.size import IS_TINY, sized
from benchmarks.support.targets import Figure, report, zero_count
from benchmarks.support.tiny_model import tiny_model
from orchestrator.display import units
from orchestrator.kinds.model.benchmark import what_if_of
from orchestrator.kinds.model.prepare.model import prepare
from orchestrator.results.statistics import paired_launches, ratio_interval
from orchestrator.results.store.runs import read_run
from orchestrator.schema.base import Params
from orchestrator.schema.events import ignore
from orchestrator.schema.request import Request
from orchestrator.system.files import cache_dir, tools_dir
from tests.support.small_models import minilm

OURS, ONNX_RUNTIME, IREE = "opt3_llc3", "onnxruntime", "iree"
BUDGET_S, TURNS = sized((4.0, 21), tiny=(0.001, 2))
MOST_BUILD_S, MOST_BUILD_BYTES = 120, 2_000_000_000


def main() -> bool:
    with TemporaryDirectory() as name:
        folder = Path(name)
        models = _models(folder)
        engines = [figure for model in models for figure in _engines(*model, folder)]
        apis = [_beside_the_api(source, params) for source, params, _ in models]
        first = models[0][0]
        verdicts = [
            report("The mlir engine's time for a whole model", "peer", engines),
            report(f"Our time for {OnnxRuntime.name}", "its Python API", apis),
            report(f"{first} from an empty cache", "", [*_building(first, folder)]),
        ]
    return all(verdicts)


def _models(folder: Path) -> list[tuple[str, Params, float]]:
    """Returns each model with its params, and the most that its time may be of ONNX Runtime's."""
    if IS_TINY:
        return [(tiny_model(folder), {}, 1.5)]
    return [
        ("mobilenet_v2", {}, 1.25),
        ("resnet18", {}, 1.5),
        (minilm(), {"sequence_length": 128}, 1.5),
    ]


def _engines(source: str, params: Params, most: float, results: Path) -> Iterator[Figure]:
    run = orchestrator.run(
        kernels=source, params=params, threads=(1, 2), budget=BUDGET_S, results=results
    )
    if any(row.status != "ok" for row in run.rows):
        raise RuntimeError(repr(run))
    finished = read_run(run.path)
    launches = {(each.case.variant, each.case.threads): each.launches for each in finished.results}
    for threads in (1, 2):
        for peer, limit in ((ONNX_RUNTIME, most), (IREE, 1)):
            pairs = paired_launches(launches[OURS, threads], launches[peer, threads])
            times = [(ours.call_ns, theirs.call_ns) for ours, theirs in pairs]
            name = f"{run.rows[0].kernel}, {units.counted(threads, 'thread')}, {peer}"
            yield _figure(name, times, (0, limit) if threads == 1 else None)


def _beside_the_api(source: str, params: Params) -> Figure:
    bench, model = LocalBench(), prepare(source, what_if_of(params), None, ignore)
    feeds = {
        tensor.name: np.fromfile(path, tensor.type).reshape(tensor.shape)
        for tensor, path in zip(model.inputs, model.input_files.values(), strict=True)
    }
    peer, times = OnnxRuntime(source, feeds), []
    sweeps = {name: (value,) for name, value in params.items()}
    groups = bench.build(Request(kernels=(source,), params=sweeps, variants=(ONNX_RUNTIME,)))
    for _ in range(TURNS):
        (result,) = bench.measure(groups, rounds=1)
        times.append((times_ns(result.outcomes[0])[0], peer.call_ns(result.core)))
    return _figure(groups[0][0].recipe.benchmark.name, times, (0.95, 1.05))


def _figure(
    name: str, times: list[tuple[float, float]], limits: tuple[float, float] | None
) -> Figure:
    ratio = ratio_interval(times)
    ours, peer = (units.duration(median(column)) for column in zip(*times, strict=True))
    cells = name, ours, peer, f"{ratio.value:.2f} {units.margin(*ratio)}"
    if not limits:
        return Figure(*cells)
    least, most = limits
    target = f"{least} to {most}" if least else f"≤ {most}"
    return Figure(*cells, target, least <= ratio.value <= most)


def _building(model: str, folder: Path) -> Iterator[Figure]:
    """Downloads are kept. Memory is the most that orch and all its children held at once."""
    os.environ |= {
        "ORCH_TOOLS_DIR": str(tools_dir()),
        "ORCH_CACHE_DIR": str(folder / "cache"),
        "ORCH_WORKDIR": str(folder / "work"),
    }
    words = [*ORCH, "build", "-k", model, "--variant", OURS]
    start, peak = time.perf_counter(), 0
    log = folder / "build.log"
    with (
        log.open("w") as file,
        psutil.Popen(words, cwd=folder, stdout=file, stderr=file) as process,
    ):
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(each.memory_info().rss for each in family))
            time.sleep(0.05)
    if process.returncode:
        raise RuntimeError(f"orch build failed:\n{log.read_text()}")
    took_s = time.perf_counter() - start
    yield Figure("time", f"{took_s:.0f} s", "", "", f"< {MOST_BUILD_S} s", took_s < MOST_BUILD_S)
    yield Figure("memory", f"{peak / 1e9:.2f} GB", "", "", "< 2 GB", peak < MOST_BUILD_BYTES)

    def files_after_a_run() -> set[tuple[Path, int]]:
        output_of([*ORCH, "model", model, "--run", "--budget", "0.01"], cwd=folder)
        paths = [*cache_dir().glob("builds/*/*"), *(folder / "work").iterdir()]
        return {(path, path.stat().st_ino) for path in paths}

    first = files_after_a_run()
    new = len(files_after_a_run() - first)
    yield zero_count("a second run's builds and uploads", new, f"of {len(first)}")


if __name__ == "__main__":
    sys.exit(0 if main() else 1)

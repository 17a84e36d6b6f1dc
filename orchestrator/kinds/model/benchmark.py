"""A model as a benchmark. Its variants are the other engines, and `opt` × `llc` for `mlir`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

from orchestrator.devices.jobs import Sampling
from orchestrator.kinds.benchmark import Benchmark, Built, Recipe
from orchestrator.kinds.model import packages
from orchestrator.kinds.model.driver import EXECUTABLE, Engine, size_of
from orchestrator.kinds.model.iree import build_iree
from orchestrator.kinds.model.mlir.build import LLVM, build_mlir
from orchestrator.kinds.model.onnx_runtime import build_onnx_runtime
from orchestrator.kinds.model.prepare.model import Prepared, prepare
from orchestrator.kinds.program.benchmark import BundledBenchmark
from orchestrator.kinds.tuned import USUAL_VARIANT, winners_in
from orchestrator.networks.models import WhatIf
from orchestrator.schema.base import Params, grouped
from orchestrator.schema.build import Build, Target
from orchestrator.schema.errors import InputError, suggest
from orchestrator.schema.events import Listener, Notice
from orchestrator.schema.inventory import Inventory
from orchestrator.schema.program import Bundle, Timing
from orchestrator.schema.request import Request
from orchestrator.schema.roofline import UNKNOWN_WORKLOAD
from orchestrator.schema.variant import BASELINE, STANDARD_VARIANTS, Variant
from orchestrator.toolchain.cache import digest
from orchestrator.toolchain.cpus import triple_of
from orchestrator.toolchain.llvm import Llvm

ONNX_RUNTIME, IREE = "onnxruntime", "iree"
PEERS = (ONNX_RUNTIME, IREE)
BATCH, RESOLUTION = "batch", "resolution"
"""Params that are no symbolic dimension's name."""

# A launch loads the model before it times it, and under an emulator one call may take minutes.
_BUDGET_S, _TIMEOUT_S = 4.0, 600.0
_MOST_OUTPUT_BYTES = 256 << 20
_RANDOM = "Its outputs are random, so they are not checked."


class ModelBenchmark(BundledBenchmark):
    def __init__(
        self,
        model: Prepared,
        params: Params,
        threads: int,
        variants: tuple[Variant, ...],
        tuned: Mapping[str, Params],
    ) -> None:
        self._outputs, self._expected = model.expected()
        if (output_bytes := sum(map(size_of, self._outputs.tensors))) > _MOST_OUTPUT_BYTES:
            raise InputError(
                f"{model.source}: its outputs take {output_bytes >> 20:,} MiB, and at most "
                f"{_MOST_OUTPUT_BYTES >> 20} MiB are fetched to be checked. Choose smaller sizes."
            )
        super().__init__(
            name=name_of(model.source),
            params=params,
            dtype=None,
            variants=variants,
            origin=model.source,
            definition=model.digest.encode(),
            workload=UNKNOWN_WORKLOAD,
            memory_bytes=model.weights.stat().st_size + model.peak_bytes(),
            threads=threads,
        )
        self.model, self._tuned = model, tuned

    @property
    def has_roof(self) -> bool:
        return True

    @property
    def emulated_rounds(self) -> int:
        return 1

    def build(self, target: Target, variant: Variant, llvm: Llvm) -> Built:
        engine = self._engine(target, variant, llvm)
        files = {**engine.files, **self.model.input_files}
        bundle = Bundle(
            executable=EXECUTABLE,
            files={name: digest(path) for name, path in files.items()},
            argv=engine.argv,
            stdin=None,
            timing=Timing(),
            expect={},
            tolerance=None,
            env={"LD_LIBRARY_PATH": ".", **packages.NO_TELEMETRY} if variant.name in PEERS else {},
            outputs=self._outputs,
        )
        is_random = all(tensor.margin is None for tensor in self._outputs.tensors)
        build = Build(
            triple=triple_of(target),
            cpu=engine.cpu,
            convention="program",
            flags=engine.flags,
            source_sha256=self.model.digest,
            object_sha256=bundle.files[EXECUTABLE],
            vectorized=None,
            notes=(*engine.notes, *[_RANDOM] * is_random),
            steps=engine.steps,
        )
        paths = (*files.values(), self._expected)
        built = self.bundled(Recipe(self, variant, llvm), bundle, paths, build)
        return replace(built, stages=engine.stages)

    def _engine(self, target: Target, variant: Variant, llvm: Llvm) -> Engine:
        if variant.name == ONNX_RUNTIME:
            return build_onnx_runtime(self.model, target)
        if variant.name == IREE:
            return build_iree(self.model, target, self.threads)
        return build_mlir(self.model, target, variant, llvm, self._tuned)


def plan_models(
    request: Request, inventory: Inventory, stand_in: str | None, listen: Listener
) -> tuple[Request, tuple[Benchmark, ...], Sampling]:
    if request.dtypes:
        raise InputError("--dtype: a whole model runs in its own types. Export it in the other.")
    variants = _variants(request, inventory)
    if request.baseline == BASELINE:
        request = request.model_copy(update={"baseline": variants[0].name})
    if len(set(names := [*map(name_of, request.kernels)])) < len(names):
        raise InputError(f"Two models are called '{max(names, key=names.count)}'. Rename one.")
    devices = [stand_in] if stand_in else [device.name for device in inventory.devices]
    tunings = [*_tunings(request, devices, listen)]
    benchmarks = []
    for source, values in product(request.kernels, product(*request.params.values())):
        params = dict(zip(request.params, values, strict=True))
        inputs = Path(request.inputs) if request.inputs else None
        model = prepare(source, what_if_of(params), inputs, listen)
        for threads, (own, tuned) in product(request.threads or (1,), tunings):
            benchmarks.append(benchmark := ModelBenchmark(model, params, threads, variants, tuned))
            benchmark.llvm, benchmark.devices = None if request.llvm else LLVM, own
    request = request.model_copy(update={"timeout_s": request.timeout_s or _TIMEOUT_S})
    return request, tuple(benchmarks), Sampling(request.budget_s or _BUDGET_S)


def params_of(what_if: WhatIf) -> Params:
    sides = {RESOLUTION: "x".join(map(str, what_if.resolution))} if what_if.resolution else {}
    return {**what_if.dims, **({BATCH: what_if.batch} if what_if.batch else {}), **sides}


def what_if_of(params: Params) -> WhatIf:
    sizes = {}
    for name, value in params.items():
        if not re.fullmatch(r"\d{1,7}" + r"(x\d{1,7})?" * (name == RESOLUTION), str(value)):
            raise InputError(f"--param {name}={value}: a model's size is a whole number. Give one.")
        sizes[name] = [*map(int, str(value).split("x"))]
    batch, sides = sizes.pop(BATCH, None), sizes.pop(RESOLUTION, None)
    return WhatIf(
        batch=batch[0] if batch else None,
        resolution=(sides[0], sides[-1]) if sides else None,
        dims={name: size for name, (size,) in sizes.items()},
    )


def name_of(source: str) -> str:
    """Hubs call every file `model.onnx`, so such a one is named after its folder too."""
    path = Path(source)
    if not re.fullmatch(r"model([_-].*)?", path.stem):
        return path.stem
    telling = (p for p in path.parents if not re.fullmatch(r"onnx|snapshots|[0-9a-f]{40}", p.name))
    return next(telling).name.rpartition("--")[2] + path.stem.removeprefix("model") or path.stem


def _variants(request: Request, inventory: Inventory) -> tuple[Variant, ...]:
    """The first is the baseline, unless another is named."""
    staged = (each for each in (*STANDARD_VARIANTS, *inventory.variants) if not each.skips_opt)
    known = {each.name: each for each in (*(Variant(name=name) for name in PEERS), *staged)}
    wanted = [*(request.variants or (*PEERS, USUAL_VARIANT))]
    for name in (wanted := wanted + [request.baseline] * (request.baseline != BASELINE)):
        if name not in known:
            raise InputError(f"A model has no variant '{name}'. {suggest(name, known)}")
    return tuple(variant for name, variant in known.items() if name in wanted)


def _tunings(
    request: Request, devices: Sequence[str], listen: Listener
) -> Iterator[tuple[frozenset[str] | None, dict[str, Params]]]:
    """Devices, and their winners for generated layers by those layers' titles."""
    if not request.tuned:
        yield None, {}
        return
    winners = [each for each in winners_in(request.tuned) if each.dtype == "f32"]
    found = {
        name: {
            each.kernel.rpartition("_")[0]: each.best
            for each in winners
            if name in (each.device, each.profile) and re.match(r"(conv|matmul)_\d", each.kernel)
        }
        for name in devices
    }
    for names in grouped(devices, lambda name: repr(found[name])).values():
        if not found[names[0]]:
            listen(Notice(f"{request.tuned} has no tuned layers for {', '.join(names)}."))
        yield frozenset(names), found[names[0]]

"""The model kind: an ONNX file or a named network, timed whole under each engine."""

import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from orchestrator.devices.hardware import Description
from orchestrator.devices.jobs import Contender
from orchestrator.kinds.benchmark import Benchmark
from orchestrator.kinds.kind import Definition, Kind, ReadIfKept, Reading, Stored
from orchestrator.kinds.model.tensors import ModelBundle, model_contender
from orchestrator.kinds.program.bundle import describe_bundle
from orchestrator.machine_code.models import HotLoop
from orchestrator.schema.base import DType, Params
from orchestrator.schema.build import Target
from orchestrator.schema.kernel import NAMED_MODELS
from orchestrator.schema.variant import USUAL_VARIANT
from orchestrator.workspace.kernels.lookup import Found
from orchestrator.workspace.params.space import Space
from orchestrator.workspace.winners import Entry
from orchestrator.workspace.yaml.node import Node

ONNX_RUNTIME, IREE = "onnxruntime", "iree"
PEERS = (ONNX_RUNTIME, IREE)
"""The engines other than `mlir`. Each is a variant."""
_LAYER = r"(conv|matmul)_\d\w+_[0-9a-f]{8}"
"""The name of a generated layer that has a space: its title, and a digest."""


class ModelKind(Kind):
    name = "model"
    options = frozenset({"params", "tuned", "inputs"})
    # A launch loads the model before it times it, and under an emulator one call may take minutes.
    timeout_s, budget_s, emulated_rounds = 600.0, 4.0, 1
    needs_ceilings = True
    default_variants = (*PEERS, USUAL_VARIANT)
    runs_alone = "Models are measured against ONNX Runtime, and kernels against opt0_llc0"
    untunable = "Tune the layer kernels that orch model writes, and then give it --tuned."
    command = "orch model"

    def claims(self, path: Path) -> bool:
        return str(path) in NAMED_MODELS or path.suffix.lower() == ".onnx"

    def define(self, found: Found, reading: Reading) -> Definition:
        """Any param is a size of the model, so those that the user gives are all that it has."""
        # onnx takes long to load, and stored models are restored without it.
        from orchestrator.kinds.model.benchmark import ModelBenchmark, what_if_of
        from orchestrator.kinds.model.prepare.model import Prepared, prepare

        request, name = reading.request, name_of(found.path)
        inputs = Path(request.inputs) if request.inputs else None
        prepared: dict[str, Prepared] = {}

        def benchmark(params: Params, dtype: DType | None, threads: int) -> Benchmark:
            if (size := repr(params)) not in prepared:
                prepared[size] = prepare(
                    str(found.path), what_if_of(params), inputs, reading.listen
                )
            return ModelBenchmark(self, name, prepared[size], params, threads)

        # A word among a param's values, such as 224x160, makes it a param of words.
        params = {
            param: max(values, key=lambda value: isinstance(value, str))
            for param, values in request.params.items()
        }
        return Definition(
            self, name, params, Space(Node("", found.path, 1)), benchmark, is_threaded=True
        )

    def tuned_parts(self, entries: Sequence[Entry]) -> dict[str, Params]:
        """Returns the winners for generated layers, by those layers' titles."""
        from orchestrator.networks.kernels.layers import SEARCHED_PARAMS

        parts = {}
        for entry in entries:
            winner = entry.winner
            if winner.dtype != "f32" or not re.fullmatch(_LAYER, winner.kernel):
                continue
            defaults: Params = {
                name: "auto" if winner.best.get(name) == "auto" else 1 for name in SEARCHED_PARAMS
            }
            if mistake := entry.mistake(defaults, "Mend or delete this entry."):
                raise mistake
            parts[winner.kernel.rpartition("_")[0]] = winner.best
        return parts

    def restore(self, stored: Stored, target: Target, parts: Collection[str | None]) -> Contender:
        bundle = stored.read(stored.artifacts.layout, ModelBundle)
        return model_contender(bundle, stored.path, stored.result.case.threads)

    def objects(self, stored: Stored, read: ReadIfKept) -> Iterable[str | None]:
        bundle = read(stored.artifacts.layout, ModelBundle)
        return stored.artifacts.kernel, stored.artifacts.layout, *(bundle.data if bundle else ())

    def describe(self, stored: Stored) -> tuple[Description, HotLoop | None]:
        return describe_bundle(stored.read(stored.artifacts.layout, ModelBundle)), None

    def answer_change(self, old: Stored, new: Stored) -> str | None:
        before, after = (_output_shapes(each) for each in (old, new))
        if before == after:
            return None
        return f"Its outputs were {before} and are now {after}, so it does another job."


def _output_shapes(stored: Stored) -> str:
    tensors = stored.read(stored.artifacts.layout, ModelBundle).outputs.tensors
    return ", ".join(str(list(tensor.shape)) for tensor in tensors)


def name_of(path: Path) -> str:
    """Returns a model's name. Hubs call every file `model.onnx`, so that takes its folder's too."""
    if not re.fullmatch(r"model([_-].*)?", path.stem):
        return path.stem
    telling = (p for p in path.parents if not re.fullmatch(r"onnx|snapshots|[0-9a-f]{40}", p.name))
    return next(telling).name.rpartition("--")[2] + path.stem.removeprefix("model") or path.stem


KIND = ModelKind()

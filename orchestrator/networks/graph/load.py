"""From a name or a file to a list of layers."""

from contextlib import suppress
from pathlib import Path

from onnx import ModelProto

from orchestrator.networks.graph.inputs import Dims, data_inputs, input_shapes
from orchestrator.networks.graph.layers import network_of
from orchestrator.networks.graph.nodes import Graph, GraphError
from orchestrator.networks.graph.read import read_model
from orchestrator.networks.graph.shapes import resolve
from orchestrator.networks.graph.zoo import ARCHITECTURES, named_model
from orchestrator.networks.models import Network, WhatIf
from orchestrator.schema.errors import InputError, suggest


def load_network(source: str, what_if: WhatIf | None = None) -> Network:
    what_if = what_if or WhatIf()
    model = load_model(source, what_if.resolution)
    try:
        inputs = data_inputs(source, model.graph)
        shapes, symbols = input_shapes(source, inputs, what_if)
        graph = resolve(model, shapes, symbols, _as_exported(source, model, inputs, what_if))
        return network_of(source, graph, what_if)
    except GraphError as error:
        resized = what_if.batch or what_if.resolution or what_if.dims
        advice = "Try other sizes, or export it at these." if resized else "Export it again."
        raise InputError(f"{source}: {error}. {advice}") from None
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
        # onnx.checker cannot stand guard: it refuses absent weights and unsorted nodes.
        cause = f"{type(error).__name__}: {error}".splitlines()[0][:120].rstrip(". ")
        raise InputError(f"{source}: the graph is malformed ({cause}). Export it again.") from None


def load_model(source: str, resolution: tuple[int, int] | None = None) -> ModelProto:
    if source in ARCHITECTURES:
        return named_model(source, resolution)
    path = Path(source)
    if not (path.suffix or "/" in source or path.exists()):
        raise InputError(
            f"There is no model '{source}'. {suggest(source, ARCHITECTURES)} "
            "For one of your own, give the path of its .onnx file."
        )
    return read_model(path)


def _as_exported(
    source: str, model: ModelProto, inputs: dict[str, Dims], what_if: WhatIf
) -> Graph | None:
    """The graph at the file's own batch and resolution, if others were asked for."""
    wanted = input_shapes(source, inputs, what_if)[0]
    # A graph with a symbolic batch may still have been traced with a literal batch of 1.
    symbols = input_shapes(source, inputs, what_if.model_copy(update={"batch": None}))[1]
    own = {
        name: tuple(symbols[dim] if isinstance(dim, str) else dim for dim in dims)
        for name, dims in inputs.items()
    }
    with suppress(GraphError):
        return resolve(model, own, symbols) if own != wanted else None
    return None

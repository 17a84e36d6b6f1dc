"""What the two importers of ONNX have in common."""

import re
from collections.abc import Iterable

from onnx import ModelProto, TensorProto, helper

from orchestrator.kinds.model.prepare.weights import Place, place_of
from orchestrator.schema.errors import BuildError


def with_weights_as_inputs(model: ModelProto) -> list[Place]:
    """Turns the model's weights into inputs, so that an importer never prints them as text.

    Returns their places in the weights' file, in the order of the inputs added.
    """
    graph, places = model.graph, []
    kept: list[TensorProto] = []
    for tensor in graph.initializer:
        if place := place_of(tensor):
            places.append(place)
            graph.input.append(
                helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
            )
        else:
            kept.append(tensor)
    graph.ClearField("initializer")
    graph.initializer.extend(kept)
    return places


def unsupported_error(engine: str, error: BuildError, suspects: Iterable[str] = ()) -> BuildError:
    """Returns an error that names the operator to blame, or else those that it may be."""
    said = str(error)
    named = re.search(r'"onnx\.(\w+)"|No Op registered for (\w+)|op_type: ?"?(\w+)', said)
    ops = [named[1] or named[2] or named[3]] if named else [*dict.fromkeys(suspects)]
    subject = f"the operator {ops[0]}" if len(ops) == 1 else f"one of {', '.join(ops)}"
    lines = said.strip().splitlines()
    cause = lines[-1] if "Traceback" in said else lines[0]
    cause = re.sub(r"\S*\.mlir:\d+:\d+: (error: )?", "", cause)
    return BuildError(f"{engine} cannot take {subject if ops else 'it'}: {cause[:300]}")

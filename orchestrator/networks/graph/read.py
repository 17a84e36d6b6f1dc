"""Reading an ONNX file, without its external weights."""

from pathlib import Path

import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from onnx import checker, external_data_helper, inliner

from orchestrator.networks.graph.nodes import is_small
from orchestrator.schema.errors import InputError

_LARGEST_PROTOBUF_BYTES = 2**31


def read_model(path: Path) -> onnx.ModelProto:
    model = _parse(path)
    if not (model.graph.node and model.opset_import):
        raise _not_onnx(path, "it has no operators or no opset")
    if model.functions:
        try:
            model = inliner.inline_local_functions(model, convert_version=False)
        except (RuntimeError, checker.ValidationError) as error:
            raise _not_onnx(path, f"its functions cannot be expanded: {error}") from None
    _load_external_shapes(model.graph, path.parent)
    return model


def _parse(path: Path) -> onnx.ModelProto:
    if path.is_dir():
        raise InputError(f"{path}: this is a folder. Give the .onnx file itself.")
    try:
        if path.stat().st_size > _LARGEST_PROTOBUF_BYTES:
            raise _not_onnx(path, "it is over 2 GiB, which only external weights can be")
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot read it ({error.strerror}). Check the path.") from None
    if content.startswith(b"version https://git-lfs"):
        raise InputError(f"{path}: this is a Git LFS pointer, not the model. Run: git lfs pull")
    try:
        return onnx.load_model_from_string(content)
    except DecodeError:
        raise _not_onnx(path, "it cannot be decoded") from None


def _not_onnx(path: Path, cause: str) -> InputError:
    return InputError(
        f"{path}: not an ONNX model, or cut short ({cause}). Download or export it again."
    )


def _load_external_shapes(graph: onnx.GraphProto, folder: Path) -> None:
    """Some exporters move every tensor out, even the few numbers that say how to reshape."""
    scales = {
        name for node in graph.node if node.op_type in ("Resize", "Upsample") for name in node.input
    }
    tensors = [(tensor.name, tensor) for tensor in graph.initializer]
    tensors += [(name, a.t) for n in graph.node for name in n.output[:1] for a in n.attribute]
    for name, tensor in tensors:
        sets_a_shape = tensor.data_type == onnx.TensorProto.INT64 or name in scales
        if external_data_helper.uses_external_data(tensor) and sets_a_shape:
            try:
                if is_small(tuple(tensor.dims)):
                    external_data_helper.load_external_data_for_tensor(tensor, str(folder))
                    tensor.data_location = onnx.TensorProto.DEFAULT
            except (OSError, ValueError, checker.ValidationError):
                continue  # Whatever needs it is listed as not counted.

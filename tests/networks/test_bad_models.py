from pathlib import Path

import pytest

from orchestrator.networks.graph.load import load_network
from orchestrator.networks.models import WhatIf
from orchestrator.schema.errors import InputError
from tests.support.graphs import LIGHT_MODELS, graph_model, residual_block, saved


def test_a_file_cut_short_anywhere_is_refused(tmp_path):
    model = residual_block()
    del model.opset_import[1:]
    content, path = model.SerializeToString(), tmp_path / "cut.onnx"
    for length in [*range(0, len(content), 61), *range(len(content) - 12, len(content))]:
        path.write_bytes(content[:length])
        with pytest.raises(InputError, match=r"cut\.onnx: not an ONNX model, or cut short"):
            load_network(str(path))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"<!DOCTYPE html><title>404</title>", "not an ONNX model"),
        (b"PK\x03\x04archive/data.pkl", "not an ONNX model"),
        (b"version https://git-lfs", "git lfs pull"),
    ],
)
def test_other_files_are_refused(tmp_path, content, message):
    (tmp_path / "other.onnx").write_bytes(content)
    with pytest.raises(InputError, match=message):
        load_network(str(tmp_path / "other.onnx"))


@pytest.mark.parametrize(
    ("source", "what_if", "message"),
    [
        ("mobilenetv2", {}, "Did you mean 'mobilenet_v2'"),
        ("absent.onnx", {}, "absent.onnx: cannot read it"),
        (str(Path(__file__).parent), {}, "this is a folder"),
        ("resnet18", {"dims": {"bacth": 2}}, "Did you mean 'batch'"),
        ("resnet18", {"dims": {"batch": 2}, "batch": 3}, "Give only one"),
        ("vgg16", {"resolution": (16, 16)}, "pool5"),
        (str(LIGHT_MODELS / "light_vgg19.onnx"), {"resolution": (448, 448)}, "25088 features"),
    ],
)
def test_a_wrong_name_or_size_is_explained(source, what_if, message):
    with pytest.raises(InputError, match=message):
        load_network(source, WhatIf(**what_if))


@pytest.mark.parametrize(
    ("shape", "body", "message"),
    [
        ("N, 3, H, W", "y = Conv(x, w)", "--resolution SIZE, or --dim H=SIZE --dim W=SIZE"),
        ("N, ?, 8", "y = Relu(x)", r"Add --dim x\.1=SIZE"),
        ("1, 5, 8, 8", "y = Conv(x, w)", "Conv 'y'"),
        ("1, 3, 8, 8", "y = Conv(x, absent)", "reads 'absent', which nothing provides"),
        ("1, 3, 8, 8", "y = Conv(x)", "Conv 'y'"),
        ("1, 3, 8, 8", "a = Add(x, y) y = Relu(a)", "cycle"),
    ],
)
def test_a_graph_that_cannot_be_counted_is_explained(tmp_path, shape, body, message):
    model = graph_model(f"(float[{shape}] x) => (float y) {{ {body} }}", w=(2, 3, 3, 3))
    with pytest.raises(InputError, match=message):
        load_network(saved(model, tmp_path))

"""ONNX Runtime is the judge of shapes and of resolved pads."""

import numpy as np
import onnxruntime
import pytest

from orchestrator.networks.graph.load import load_network
from tests.support.graphs import graph_model, residual_block, saved


def one_node(op, attributes, data, weights=None):
    operands, given = ("x, w", {"w": weights}) if weights else ("x", {})
    node = f"y = {op} {attributes and f'<{attributes}>'} ({operands})"
    model = graph_model(f"(float{list(data)} x) => (float y) {{ {node} }}", **given)
    model.graph.output[0].type.tensor_type.ClearField("shape")
    return model


def run(model, data):
    x = np.random.default_rng(1).normal(size=data).astype("f4")
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})[0]


@pytest.mark.parametrize(
    ("op", "attributes", "data", "weights", "kind", "macs"),
    [
        ("Conv", "group = 2", (1, 4, 8, 8), (6, 2, 3, 3), "conv", 6 * 36 * 18),
        ("Conv", "group = 4", (1, 4, 8, 8), (8, 1, 3, 3), "depthwise", 8 * 36 * 9),
        ("Conv", "strides = [2, 3]", (2, 4, 9, 9), (5, 4, 1, 1), "pointwise", 2 * 5 * 15 * 4),
        ("Conv", "dilations = [2, 3]", (1, 1, 9, 9), (2, 1, 3, 3), "conv", 2 * 15 * 9),
        ("Conv", 'auto_pad = "VALID"', (1, 2, 10), (3, 2, 5), "conv", 3 * 6 * 10),
        ("Conv", "", (1, 2, 4, 4, 4), (3, 2, 3, 3, 3), "conv", 3 * 8 * 54),
        ("ConvTranspose", "strides = [2, 2]", (1, 4, 5, 5), (4, 3, 2, 2), "deconv", 100 * 12),
        ("Gemm", "transA = 1, transB = 1", (7, 2), (5, 7), "fc", 70),
        ("MatMul", "", (2, 3, 7), (7, 5), "fc", 210),
        ("MatMul", "", (3, 7), (7,), "fc", 21),
        ("Einsum", 'equation = "...k,kn->...n"', (2, 3, 7), (7, 5), "fc", 210),
        ("com.microsoft.FusedMatMul", "transB = 1", (2, 3, 7), (5, 7), "fc", 210),
        ("ReduceMean", "axes = [-1, -2]", (1, 2, 5, 5), None, "pool", 0),
        ("MaxPool", "kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1",
         (1, 2, 8, 8), None, "pool", 0),
        ("MaxPool", "kernel_shape = [2], strides = [2], pads = [1, 1], ceil_mode = 1",
         (1, 2, 5), None, "pool", 0),
    ],
)  # fmt: skip
def test_kind_macs_and_result(tmp_path, op, attributes, data, weights, kind, macs):
    model = one_node(op, attributes, data, weights)
    (layer,) = load_network(saved(model, tmp_path)).layers
    assert (layer.kind, layer.macs) == (kind, macs)
    assert layer.outputs[0].shape == run(model, data).shape


@pytest.mark.parametrize("auto_pad", ["SAME_UPPER", "SAME_LOWER"])
@pytest.mark.parametrize(
    ("op", "weights"), [("Conv", (2, 2, 3, 4)), ("ConvTranspose", (2, 2, 3, 4)), ("MaxPool", None)]
)
def test_resolved_pads_give_the_same_result_as_auto_pad(tmp_path, auto_pad, op, weights):
    data, window = (1, 2, 8, 9), "kernel_shape = [3, 4], strides = [2, 2]"
    automatic = one_node(op, f'{window}, auto_pad = "{auto_pad}"', data, weights)
    found = load_network(saved(automatic, tmp_path)).layers[0].geometry.window
    explicit = one_node(
        op, f"{window}, pads = {[*found.pads_begin, *found.pads_end]}", data, weights
    )
    np.testing.assert_allclose(run(automatic, data), run(explicit, data), atol=1e-5)


def test_a_pool_keeps_its_flags(tmp_path):
    flags = "kernel_shape = [3, 3], pads = [1, 0, 1, 0], ceil_mode = 1, count_include_pad = 1"
    (layer,) = load_network(saved(one_node("AveragePool", flags, (1, 2, 8, 8)), tmp_path)).layers
    pool = layer.geometry
    assert (pool.pool, pool.ceil_mode, pool.count_include_pad) == ("average", True, True)
    assert (pool.window.pads_begin, pool.window.pads_end) == ((1, 0), (1, 0))


def test_a_global_pool_has_a_window_as_large_as_its_input(tmp_path):
    layers = load_network(saved(residual_block(), tmp_path)).layers
    assert [each.geometry.window.kernel for each in layers if each.kind == "pool"] == [(16, 16)]


def test_geometry_tells_distinct_layers_apart():
    geometry = {layer.name: layer.geometry for layer in load_network("resnet18").layers}
    assert geometry["layer1.0.conv1"] == geometry["layer1.1.conv2"] != geometry["layer2.0.conv2"]
    convolutions, adds, pools, fc = 11, 4, 2, 1
    assert len(set(geometry.values()) - {None}) == convolutions + adds + pools + fc

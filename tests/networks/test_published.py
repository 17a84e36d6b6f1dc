import pytest
from onnx import checker, helper, load

from orchestrator.networks.graph.load import load_model, load_network
from orchestrator.networks.models import WhatIf
from orchestrator.networks.traffic import count, stride_1_depthwise, traffic_of
from tests.support.graphs import LIGHT_MODELS

RESNET50 = (54, 4_089_184_256, 189_129_376, "21.62", "16.01")
PUBLISHED = {
    "mobilenet_v2": (53, 300_774_272, 67_664_288, "4.445", "4.281"),
    "resnet18": (21, 1_814_073_344, 65_387_168, "27.74", "24.38"),
    "resnet50": RESNET50,
    "vgg16": (16, 15_470_264_320, 644_063_904, "24.02", "24.02"),
    str(LIGHT_MODELS / "light_resnet50.onnx"): RESNET50,
}
LIGHT = "bvlc_alexnet densenet121 inception_v1 inception_v2 resnet50 shufflenet squeezenet"


@pytest.mark.parametrize("source", PUBLISHED, ids=lambda source: source.rpartition("/")[2])
def test_counting_gives_the_published_table(source):
    network = load_network(source)
    alone, with_adds = count(network, "conv-fc").total, count(network).total
    intensities = [f"{total.traffic.intensity:.4g}" for total in (alone, with_adds)]
    found = (alone.layers, alone.traffic.macs, alone.traffic.bytes, *intensities)
    assert found == PUBLISHED[source]


def test_mobilenets_depthwise_layers_have_the_published_intensities():
    network = load_network("mobilenet_v2")
    assert round(traffic_of(stride_1_depthwise(network)).intensity, 3) == 1.108
    assert round(count(network).kinds["depthwise"].traffic.intensity, 3) == 0.848


@pytest.mark.parametrize("name", [*LIGHT.split(), "vgg19", "zfnet512"])
def test_every_node_of_a_light_model_is_accounted_for_at_any_batch(name):
    path = LIGHT_MODELS / f"light_{name}.onnx"
    one, three = (count(load_network(str(path), WhatIf(batch=batch))) for batch in (None, 3))
    others = (one.fused_ops, one.left_out_ops, one.network.free_ops)
    assert len(one.layers) + sum(sum(ops.values()) for ops in others) == len(load(path).graph.node)
    assert three.total.traffic.macs == 3 * one.total.traffic.macs > 0
    assert three.total.traffic.activation_bytes == 3 * one.total.traffic.activation_bytes
    assert three.total.traffic.weight_bytes == one.total.traffic.weight_bytes


def test_a_batch_norm_spelt_as_mul_and_add_is_no_residual():
    assert "add" not in count(load_network(str(LIGHT_MODELS / "light_densenet121.onnx"))).kinds


def test_an_old_export_at_another_resolution_equals_the_named_model():
    what_if = WhatIf(resolution=(320, 256), batch=2, dtype="f16")
    sources = ("resnet50", str(LIGHT_MODELS / "light_resnet50.onnx"))
    named, exported = (count(load_network(source, what_if)).total for source in sources)
    assert named == exported


@pytest.mark.parametrize("side", [96, 448])
def test_weights_do_not_grow_with_the_resolution(side):
    usual = count(load_network("vgg16"))
    other = count(load_network("vgg16", WhatIf(resolution=(side, side))))
    assert other.total.traffic.weight_bytes == usual.total.traffic.weight_bytes
    assert other.kinds["conv"].traffic.macs * 224**2 == usual.kinds["conv"].traffic.macs * side**2


def test_a_named_model_is_valid_onnx_that_holds_no_weights():
    model = load_model("vgg16")
    assert model.ByteSize() < 20_000
    for tensor in [each for each in model.graph.initializer if each.external_data]:
        model.graph.input.append(helper.make_tensor_value_info(tensor.name, 1, tensor.dims))
        model.graph.initializer.remove(tensor)
    checker.check_model(model, full_check=True)

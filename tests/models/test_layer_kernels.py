"""Generated kernels, compiled and run, give ONNX Runtime's output for their nodes."""

import re

import pytest

from orchestrator.results.store.objects import object_path
from tests.support.command import need_qemu
from tests.support.graphs import graph_model, saved
from tests.support.layer_oracle import assert_right_and_vectorised, cases_of, check

# Synthetic: sizes that fill no vector and no tile.
ODD_LAYERS = {
    "dilated": "Conv <strides = [2, 1], dilations = [2, 3], pads = [0, 3, 2, 1]> (x, w_dilated)",
    "grouped": 'Conv <group = 3, auto_pad = "SAME_LOWER", strides = [2, 2]> (x, w_grouped)',
    "depthwise": "Conv <group = 6, dilations = [1, 2], pads = [2, 0, 1, 3]> (x, w_depthwise)",
    "multiplier": "Conv <group = 6> (x, w_multiplier)",
    "line": "Conv <strides = [3], pads = [1, 2]> (s, w_line)",
    "max": "MaxPool <kernel_shape = [3, 2], strides = [2, 3], dilations = [2, 1], "
    "pads = [1, 1, 0, 0], ceil_mode = 1> (x)",
    "mean": "AveragePool <kernel_shape = [3, 3], pads = [1, 2, 0, 1]> (x)",
    "padded_mean": "AveragePool <kernel_shape = [4, 4], strides = [3, 2], pads = [1, 1, 1, 1], "
    "ceil_mode = 1, count_include_pad = 1> (x)",
    "global_max": "GlobalMaxPool(s)",
    "sum": "Sum(x, x2, x3)",
    "gemm": "Gemm <transA = 1, transB = 1> (m, w_gemm)",
    "batched": "MatMul(x, w_batched)",
    "vector": "MatMul(s, w_vector)",
}
ODD_WEIGHTS = {
    "w_dilated": (10, 6, 3, 2), "w_grouped": (15, 2, 2, 3), "w_depthwise": (6, 1, 3, 3),
    "w_multiplier": (12, 1, 2, 2), "w_line": (33, 5, 4), "w_gemm": (19, 7),
    "w_batched": (3, 1, 6, 13, 9), "w_vector": (17,),
}  # fmt: skip
ONE_OF_EACH_TEMPLATE = ("dilated", "depthwise", "max", "padded_mean", "sum")


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    image = "float[2, 6, 11, 13]"
    inputs = f"{image} x, {image} x2, {image} x3, float[2, 5, 17] s, float[7, 5] m"
    outputs = ", ".join(f"float {name}" for name in ODD_LAYERS)
    body = "\n".join(f"{name} = {node}" for name, node in ODD_LAYERS.items())
    model = graph_model(f"({inputs}) => ({outputs}) {{ {body} }}", 19, **ODD_WEIGHTS)
    path = saved(model, tmp_path_factory.mktemp("odd"))

    def cases(dtype, names=ODD_LAYERS):
        found = cases_of(path, dtype=dtype)
        chosen = {folder: case for folder, case in found.items() if case[0].name in names}
        assert len(chosen) == len(names)
        return chosen

    return cases


def test_odd_layers_agree_with_onnx_runtime_in_every_type(odd, tmp_path):
    cases = odd("f32") | odd("f16", ONE_OF_EACH_TEMPLATE) | odd("i8", ONE_OF_EACH_TEMPLATE)
    assert_right_and_vectorised(check(cases, tmp_path))


def test_one_wrong_element_fails_the_comparison(odd, tmp_path):
    def tamper(expected):
        expected.flat[-9] += 0.01

    (result,) = check(odd("f32", ["dilated"]), tmp_path, tamper).values()
    assert result.status == "wrong_answer"


def test_the_same_sources_lower_with_llvm_21(odd, tmp_path):
    cases = odd("f32", ["depthwise", "padded_mean", "sum"]) | odd("i8", ["dilated"])
    assert_right_and_vectorised(check(cases, tmp_path, llvm=("21",)))


def test_a_sample_agrees_as_aarch64_and_multiplies_in_neon(odd, tmp_path):
    need_qemu()
    wanted = ("features.0", "features.17.depthwise", "features.17.project", "avgpool")
    sample = {f: case for f, case in cases_of("mobilenet_v2").items() if case[0].name in wanted}
    assert len(sample) == len(wanted)
    sample |= odd("f16", ["line"]) | odd("i8", ["dilated"])
    hosts = tmp_path / "lab.yaml"
    hosts.write_text("devices: {a76: {transport: qemu, profile: raspberry-pi-5}}")
    results = check(sample, tmp_path / "results", hosts=str(hosts))
    assert_right_and_vectorised(results)
    neon = {"f32": r"fmla\s+v\d+\.4s", "f16": r"fmla\s+v\d+\.8h", "i8": r"sdot\s+v\d+\.4s"}
    for name, result in results.items():
        assert result.emulated and result.build.triple.startswith("aarch64")
        stored = object_path(tmp_path / "results", result.artifacts.assembly)
        wanted = r"fadd\s+v\d+\.4s" if "pool" in name else neon[result.case.dtype]
        assert re.search(wanted, stored.read_text()), name

"""Checks generated kernels against ONNX Runtime, through the harness.

Random tensors in ONNX's layouts go through the model's own node in ONNX Runtime. They and its
answer are then rearranged as the manual describes, and replace the kernel's inputs and reference.
"""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
from onnx import TensorProto, helper

from orchestrator.devices.jobs import Sampling
from orchestrator.harness.data import numpy_type, save_data
from orchestrator.harness.layout import lay_out
from orchestrator.harness.reference import Reference
from orchestrator.kinds.kernel.benchmark import KernelBenchmark
from orchestrator.kinds.kernel.kind import KIND
from orchestrator.kinds.kernel.load import load_kernels
from orchestrator.model_report.measure import layer_kernels
from orchestrator.networks.graph.load import load_model, load_network
from orchestrator.networks.models import AddGeometry, ConvGeometry, MatMulGeometry, WhatIf
from orchestrator.runner.plan import make_plan
from orchestrator.runner.run import run_plan
from orchestrator.schema.events import ignore
from orchestrator.schema.kernel import Tolerance
from orchestrator.schema.request import Request

ONE_CALL = Sampling(min_rounds=1, max_rounds=1, fixed_calls=(0, 1))


def cases_of(source, **what_if):
    """A layer and its node for each distinct kernel folder."""
    what_if = WhatIf(**what_if)
    nodes = load_model(source, what_if.resolution).graph.node
    by_name = {node.name or node.output[0]: node for node in nodes}
    found = layer_kernels(load_network(source, what_if))
    assert not [(layer.name, why) for layer, why in found if isinstance(why, str)]
    return {str(folder): (layer, by_name[layer.name]) for layer, folder in found}


def check(cases, results, tamper=None, **request):
    """The run's result for each layer, by name."""
    request |= {"results": results, "timeout_s": 120}
    # Planning them all would work out margins for inputs that are about to be replaced.
    plan = make_plan(Request(kernels=(next(iter(cases)),), variants=("opt3_llc3",), **request))
    subjects = tuple(KernelBenchmark(KIND, kernel) for kernel in load_kernels(list(cases)))
    for subject, case in zip(subjects, cases.values(), strict=True):
        subject.variants = plan.benchmarks[0].variants
        subject.layout = _layout(subject.kernel, *case, tamper)
    run = run_plan(replace(plan, benchmarks=subjects, sampling=ONE_CALL), ignore)
    assert len(run.results) == len(cases)
    return {result.case.kernel: result for result in run.results}


def _layout(kernel, layer, node, tamper):
    layout = lay_out(kernel.model_copy(update={"tolerance": Tolerance()}))
    *given, output = kernel.signature.buffers
    divisor = json.loads(Path(kernel.reference).with_name("layer.json").read_text())["divisor"]
    tensors = [_random(shape, kernel.dtype, n) for n, shape in enumerate(_shapes(layer.geometry))]
    answer = _onnx_runtime(node, tensors, divisor if output.dtype == "i8" else None)
    assert answer.shape == layer.outputs[0].shape
    assert len(np.unique(answer)) > min(4, answer.size - 1)

    packed = _pack(layer.geometry, tensors, answer, [buffer.shape for buffer in (*given, output)])
    *inputs, expected = (
        np.ascontiguousarray(values, numpy_type(buffer.dtype))
        for values, buffer in zip(packed, (*given, output), strict=True)
    )
    named = {buffer.name: values for buffer, values in zip(given, inputs, strict=True)}
    ours = Reference(kernel.reference).outputs(
        named, {"output": expected}, {"output": (output.dtype, output.shape)}
    )
    tolerance = _tolerance(kernel, expected)
    np.testing.assert_allclose(ours["output"], expected, tolerance.rel, tolerance.abs)

    if tamper:
        tamper(expected)
    regions = [
        region.model_copy(update={"data": save_data(named[name])}) if name in named else region
        for region in layout.regions
        for name in region.members
    ]
    changes = {"expected": save_data(expected), "tolerance": tolerance}
    outputs = (layout.outputs[0].model_copy(update=changes),)
    return layout.model_copy(update={"regions": tuple(regions), "outputs": outputs})


def _tolerance(kernel, expected):
    """A random walk of roundings, on outputs that are all of about one size."""
    if expected.dtype.kind != "f":
        return Tolerance()
    least = 4 if kernel.dtype == "f16" else 128
    share = max(4 * (kernel.work / expected.size) ** 0.5, least) * float(
        np.finfo(expected.dtype).eps
    )
    return Tolerance(rel=share, abs=share * float(np.sqrt(np.mean(expected.astype(float) ** 2))))


def _shapes(geometry):
    if isinstance(geometry, ConvGeometry):
        return geometry.input_shape, geometry.weight_shape
    if isinstance(geometry, MatMulGeometry):
        return geometry.a_shape, geometry.b_shape
    if isinstance(geometry, AddGeometry):
        return [geometry.shape] * geometry.operands
    return [geometry.input_shape]


def _random(shape, dtype, seed):
    """FP32 values that the kernel's type holds exactly. Some integer sums saturate."""
    count = int(np.prod(shape))
    values = np.random.default_rng(seed).uniform(-1, 1, min(count, 65_521))
    exact = (values * 25 if dtype == "i8" else values).astype(numpy_type(dtype))
    return np.resize(exact.astype("f4"), shape)


def _onnx_runtime(node, tensors, scale):
    """The node with its attributes and no bias; for 8 bits, ONNX's own quantising after it."""
    feed = {f"x{number}": tensor for number, tensor in enumerate(tensors)}
    nodes = [helper.make_node(node.op_type, list(feed), ["y"])]
    nodes[0].attribute.extend(node.attribute)
    constants = []
    if scale:
        nodes.append(helper.make_node("QuantizeLinear", ["y", "scale", "zero"], ["quantised"]))
        constants.append(helper.make_tensor("scale", TensorProto.FLOAT, [], [scale]))
        constants.append(helper.make_tensor("zero", TensorProto.INT8, [], [0]))
    inputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in feed]
    result = helper.make_empty_tensor_value_info(nodes[-1].output[0])
    graph = helper.make_graph(nodes, "node", inputs, [result], constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feed)[0]


def _pack(geometry, tensors, answer, shapes):
    if isinstance(geometry, AddGeometry):
        operands = np.stack(tensors).reshape(len(tensors), -1)
        return _filled(operands, shapes[0]), _filled(answer.reshape(-1), shapes[1])
    if isinstance(geometry, MatMulGeometry):
        return _pack_product(geometry, *tensors, answer, shapes)
    image, answer = np.moveaxis(tensors[0], 1, -1), np.moveaxis(answer, 1, -1)
    if not isinstance(geometry, ConvGeometry):
        return _filled(image, shapes[0]), _filled(answer, shapes[1])
    window = geometry.window
    image = np.pad(image, [(0, 0), *zip(window.pads_begin, window.pads_end, strict=True), (0, 0)])
    weights = np.moveaxis(tensors[1], 1, -1).reshape(len(tensors[1]), -1)
    if len(shapes[1]) == 4:  # depthwise
        filters = _panels(weights.T[None], shapes[1], shapes[1][-1])
        return _filled(image, shapes[0]), filters, _filled(answer, shapes[2])
    by_group = weights.reshape(geometry.groups, -1, weights.shape[1]).transpose(0, 2, 1)
    answer = answer.reshape(-1, geometry.groups, by_group.shape[2])
    return _pack_dense(image, by_group, answer, shapes)


def _pack_product(geometry, a, b, answer, shapes):
    a = np.atleast_2d(a.swapaxes(-1, -2) if geometry.transpose_a else a)
    b = b.swapaxes(-1, -2) if geometry.transpose_b else b[:, None] if b.ndim == 1 else b
    rank = max(a.ndim, b.ndim)
    a, b = (each.reshape((1,) * (rank - each.ndim) + each.shape) for each in (a, b))
    batch = range(rank - 2)
    answer = answer.reshape(*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], -1)
    shared = [axis for axis in batch if a.shape[axis] == b.shape[axis]]
    of_a = [axis for axis in batch if a.shape[axis] > b.shape[axis]]
    of_b = [axis for axis in batch if a.shape[axis] < b.shape[axis]]
    groups, depth = shapes[0][3], a.shape[-1]
    a = a.transpose(*shared, *of_a, *of_b, -2, -1).reshape(groups, -1, depth)
    b = b.transpose(*shared, -2, *of_a, *of_b, -1).reshape(groups, depth, -1)
    answer = answer.transpose(*shared, *of_a, -2, *of_b, -1).reshape(groups, a.shape[1], -1)
    if a.shape[1] != shapes[0][2]:  # the transposed product
        a, b, answer = (each.swapaxes(1, 2) for each in (b, a, answer))
    return _pack_dense(a.swapaxes(0, 1), b, answer.swapaxes(0, 1), shapes)


def _pack_dense(image, weights, answer, shapes):
    """The weights are (group, term, filter)."""
    (groups, steps), depth = shapes[0][3:5], int(np.prod(shapes[0][5:]))
    lanes, filters = shapes[1][-1] // depth, weights.shape[-1]
    image = _filled(image.reshape(*shapes[0][:4], -1), shapes[0])
    taps = weights.reshape(groups, np.prod(shapes[1][1:3]), -1, filters).swapaxes(2, 3)
    taps = _filled(taps, (*taps.shape[:3], steps, depth)).swapaxes(2, 3)
    starts = (min(first, filters - lanes) for first in range(0, filters, lanes))
    panels = np.stack([taps[..., first : first + lanes, :] for first in starts], axis=1)
    return image, panels.reshape(shapes[1]), answer.reshape(shapes[2])


def _panels(weights, shape, width):
    """From (group, term, filter)."""
    return _filled(weights, (*weights.shape[:2], -1, width), shape).swapaxes(1, 2).reshape(shape)


def _filled(values, shape, size_of=None):
    """With zeros after the last axis, up to whole vectors."""
    extra = int(np.prod(size_of or shape) // np.prod(values.shape[:-1])) - values.shape[-1]
    assert 0 <= extra < 8
    padded = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, extra)]) if extra else values
    return padded.reshape(shape)


def assert_right_and_vectorised(results):
    assert {name: each.message for name, each in results.items() if each.status != "ok"} == {}
    assert [name for name, each in results.items() if not each.build.vectorized] == []

"""Well-known networks as ONNX graphs, laid out and named as torchvision has them.

Their weights are declared as external data that does not exist, so counting allocates none.
"""

from collections.abc import Callable
from functools import partial
from math import prod, sqrt
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper

_CLASSES = 1000


class _Map(NamedTuple):
    name: str
    channels: int


class _Builder:
    def __init__(self, resolution: tuple[int, int]):
        self.resolution = resolution
        self.nodes: list[NodeProto] = []
        self.tensors = [
            helper.make_tensor("zero", TensorProto.FLOAT, [], [0]),
            helper.make_tensor("six", TensorProto.FLOAT, [], [6]),
        ]

    def op(self, op: str, name: str, x: _Map, *operands: str, **attributes: Any) -> _Map:
        self.nodes.append(helper.make_node(op, [x.name, *operands], [name], name, **attributes))
        return _Map(name, x.channels)

    def weights(self, name: str, *shape: int) -> str:
        tensor = TensorProto(name=name, data_type=TensorProto.FLOAT, dims=shape)
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value="weights.bin")
        self.tensors.append(tensor)
        return name

    def conv(
        self, name: str, x: _Map, channels: int, size: int, stride: int = 1, groups: int = 1
    ) -> _Map:
        weights = self.weights(f"{name}.weight", channels, x.channels // groups, size, size)
        window: dict[str, Any] = {"strides": [stride] * 2, "pads": [size // 2] * 4}
        return self.op("Conv", name, x, weights, group=groups, **window)._replace(channels=channels)

    def norm(self, x: _Map) -> _Map:
        name = f"{x.name}.bn"
        parts = [self.weights(f"{name}.{p}", x.channels) for p in ("scale", "bias", "mean", "var")]
        return self.op("BatchNormalization", name, x, *parts)

    def relu(self, x: _Map) -> _Map:
        return self.op("Relu", f"{x.name}.relu", x)

    def relu6(self, x: _Map) -> _Map:
        return self.op("Clip", f"{x.name}.relu6", x, "zero", "six")

    def fc(self, name: str, x: _Map, features: int) -> _Map:
        weights = self.weights(f"{name}.weight", features, x.channels)
        bias = self.weights(f"{name}.bias", features)
        return self.op("Gemm", name, x, weights, bias, transB=1)._replace(channels=features)

    def head(self, name: str, x: _Map) -> _Map:
        pooled = self.op("GlobalAveragePool", "avgpool", x)
        return self.fc(name, self.op("Flatten", "flatten", pooled), _CLASSES)


def _mobilenet_v2(net: _Builder, x: _Map) -> _Map:
    x = net.relu6(net.norm(net.conv("features.0", x, 32, 3, 2)))
    stages = [(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1)]
    stages += [(6, 160, 3, 2), (6, 320, 1, 1)]
    blocks = [
        (expansion, channels, first_stride if repeat == 0 else 1)
        for expansion, channels, repeats, first_stride in stages
        for repeat in range(repeats)
    ]
    for number, (expansion, channels, stride) in enumerate(blocks, 1):
        name, y, wide = f"features.{number}", x, x.channels * expansion
        if expansion > 1:
            y = net.relu6(net.norm(net.conv(f"{name}.expand", y, wide, 1)))
        y = net.relu6(net.norm(net.conv(f"{name}.depthwise", y, wide, 3, stride, wide)))
        y = net.norm(net.conv(f"{name}.project", y, channels, 1))
        x = net.op("Add", f"{name}.add", y, x.name) if x.channels == channels else y
    return net.head("classifier", net.relu6(net.norm(net.conv("features.18", x, 1280, 1))))


def _resnet(depths: tuple[int, ...], bottleneck: bool, net: _Builder, x: _Map) -> _Map:
    x = net.relu(net.norm(net.conv("conv1", x, 64, 7, 2)))
    x = net.op("MaxPool", "maxpool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage, depth in enumerate(depths):
        for block in range(depth):
            name, width = f"layer{stage + 1}.{block}", 64 << stage
            stride = 2 if stage and not block else 1
            convs = [(width, 3, stride), (width, 3, 1)]
            if bottleneck:
                convs = [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)]
            y = x
            for number, conv in enumerate(convs, 1):
                y = net.norm(net.conv(f"{name}.conv{number}", y, *conv))
                y = net.relu(y) if number < len(convs) else y
            if x.channels != y.channels:
                x = net.norm(net.conv(f"{name}.downsample", x, y.channels, 1, stride))
            x = net.relu(net.op("Add", f"{name}.add", y, x.name))
    return net.head("fc", x)


def _vgg16(net: _Builder, x: _Map) -> _Map:
    for stage, (channels, depth) in enumerate([(64, 2), (128, 2), (256, 3), (512, 3), (512, 3)], 1):
        for number in range(1, depth + 1):
            x = net.relu(net.conv(f"conv{stage}_{number}", x, channels, 3))
        x = net.op("MaxPool", f"pool{stage}", x, kernel_shape=[2, 2], strides=[2, 2])
    # An adaptive pool keeps the classifier's size at any resolution. ONNX has none.
    sides = [side // 32 for side in net.resolution]
    if min(sides) < 7:
        net.tensors.append(helper.make_tensor("seven", TensorProto.INT64, [2], [7, 7]))
        x = net.op("Resize", "avgpool", x, "", "", "seven", axes=[2, 3])
    elif sides != [7, 7]:
        kernel, strides = [side - 6 * (side // 7) for side in sides], [side // 7 for side in sides]
        x = net.op("AveragePool", "avgpool", x, kernel_shape=kernel, strides=strides)
    x = net.op("Flatten", "flatten", x)._replace(channels=512 * 7 * 7)
    return net.fc("fc8", net.relu(net.fc("fc7", net.relu(net.fc("fc6", x, 4096)), 4096)), _CLASSES)


ARCHITECTURES: dict[str, Callable[[_Builder, _Map], _Map]] = {
    "mobilenet_v2": _mobilenet_v2,
    "resnet18": partial(_resnet, (2, 2, 2, 2), False),
    "resnet50": partial(_resnet, (3, 4, 6, 3), True),
    "vgg16": _vgg16,
}


def named_model(name: str, resolution: tuple[int, int] | None = None) -> ModelProto:
    net = _Builder(resolution or (224, 224))
    logits = ARCHITECTURES[name](net, _Map("image", 3))
    image = helper.make_tensor_value_info("image", TensorProto.FLOAT, ["batch", 3, *net.resolution])
    output = helper.make_tensor_value_info(logits.name, TensorProto.FLOAT, ["batch", _CLASSES])
    graph = helper.make_graph(net.nodes, name, [image], [output], net.tensors)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8)


def seeded_weights(tensor: TensorProto) -> bytes:
    """Scaled as for training, so that the signal neither dies out nor blows up."""
    random, shape = np.random.default_rng(crc32(tensor.name.encode())), tuple(tensor.dims)
    if tensor.name.endswith((".scale", ".var")):
        return random.uniform(0.8, 1.2, shape).astype(np.float32).tobytes()
    spread = sqrt(2 / prod(shape[1:])) if shape[1:] else 0.1
    return (random.standard_normal(shape, np.float32) * np.float32(spread)).tobytes()

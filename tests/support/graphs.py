"""Small synthetic ONNX graphs, written in ONNX's own text form."""

from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper, parser

LIGHT_MODELS = Path(onnx.__file__).parent / "backend/test/data/light"


def graph_model(text, opset=17, **weights):
    """A shape gives random FP32 weights; a list gives those integers; an array gives itself."""
    imports = f'"": {opset}, "com.microsoft": 1, "custom": 1'
    model = parser.parse_model(f"<ir_version: 8, opset_import: [{imports}]> g {text}")
    random = np.random.default_rng(0)
    for name, given in weights.items():
        data = random.normal(size=given).astype("f4") if isinstance(given, tuple) else given
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(data), name))
    return model


def saved(model, folder, name="model.onnx", **options):
    onnx.save(model, folder / name, **options)
    return str(folder / name)


def residual_block(batch=1, opset=17):
    """One layer of each kind that can be measured, with a literal reshape before the last."""
    return graph_model(
        f"""(float[{batch}, 3, 16, 16] x) => (float[{batch}, 10] y) {{
            stem = Conv <pads = [1, 1, 1, 1]> (x, w1, b1)
            a = Relu(stem)
            depthwise = Conv <group = 8, pads = [1, 1, 1, 1]> (a, w2)
            pointwise = Conv(depthwise, w3)
            sum = Add(pointwise, a)
            pooled = GlobalAveragePool(sum)
            flat = Reshape(pooled, target)
            y = Gemm <transB = 1> (flat, w4, b4)
        }}""",
        opset,
        w1=(8, 3, 3, 3), b1=(8,), w2=(8, 1, 3, 3), w3=(8, 8, 1, 1), w4=(10, 8), b4=(10,),
        target=[1, 8],
    )  # fmt: skip


BLOCK_KINDS = ["conv", "depthwise", "pointwise", "add", "fc"]
BLOCK_MACS = 2048 * (27 + 9 + 8) + 80
BLOCK_WEIGHTS = 216 + 72 + 64 + 80
BLOCK_ACTIVATIONS = 768 + 8 * 2048 + 8 + 10

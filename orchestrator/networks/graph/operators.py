"""What each plain ONNX operator is, as far as counting goes."""

from orchestrator.networks.models import Kind

VIEWS = {"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity", "Dropout"}
SHAPE_READERS = {"Shape", "Size"}
SOURCES = {"Constant", "ConstantOfShape", "Range", "EyeLike", "RandomNormal", "RandomUniform"}
NOISE = {"RandomNormalLike", "RandomUniformLike"}
"""Drawn anew for each inference, so what follows from it is no constant."""
SELECTIONS = {"Gather", "GatherElements", "GatherND", "Slice"}
"""They read only as much of their first input as they write."""

_OPS: dict[Kind, str] = {
    "conv": "Conv",
    "deconv": "ConvTranspose",
    "matmul": "Gemm MatMul Einsum Attention",
    "recurrent": "RNN GRU LSTM",
    "pool": "MaxPool AveragePool LpPool GlobalMaxPool GlobalAveragePool GlobalLpPool",
    "batchnorm": "BatchNormalization",
    "norm": """LayerNormalization InstanceNormalization GroupNormalization RMSNormalization LRN
        LpNormalization MeanVarianceNormalization""",
    "softmax": "Softmax LogSoftmax Hardmax",
    "elementwise": """Relu LeakyRelu PRelu ThresholdedRelu Clip Elu Selu Celu Gelu Swish Mish
        Sigmoid HardSigmoid HardSwish Softplus Softsign Shrink Tanh Erf Add Sum Sub Mul Div Mod Pow
        Min Max Mean Abs Neg Sign Sqrt Reciprocal Exp Log Floor Ceil Round Sin Cos Tan Asin Acos
        Atan Sinh Cosh Asinh Acosh Atanh Where Equal Less LessOrEqual Greater GreaterOrEqual And Or
        Xor Not IsNaN IsInf BitShift BitwiseAnd BitwiseOr BitwiseXor BitwiseNot RotaryEmbedding
        RandomNormalLike RandomUniformLike""",
    "reduce": """ReduceMean ReduceSum ReduceMax ReduceMin ReduceProd ReduceL1 ReduceL2 ReduceLogSum
        ReduceLogSumExp ReduceSumSquare ArgMax ArgMin TopK CumSum""",
    "copy": """Concat Split Transpose Pad Tile Expand Resize Upsample DepthToSpace SpaceToDepth
        Gather GatherElements GatherND Slice Scatter ScatterElements ScatterND Trilu OneHot
        ReverseSequence GridSample""",
    "convert": "Cast CastLike QuantizeLinear DequantizeLinear DynamicQuantizeLinear",
}
KINDS: dict[str, Kind] = {op: kind for kind, ops in _OPS.items() for op in ops.split()}


def is_understood(op: str) -> bool:
    return op in KINDS or op in VIEWS or op in SHAPE_READERS or op in SOURCES

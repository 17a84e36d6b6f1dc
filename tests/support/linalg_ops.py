"""A small use of each linalg op, with what NumPy makes of it, and kernels that hold several."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from orchestrator.toolchain.llvm import open_llvm
from tests.support.kernels import write_kernel


@dataclass
class Use:
    text: str
    """`INS` and `OUTS` stand for the operands, `%x0`... and `%y`, and `X0` and `Y` for types."""
    shapes: list[tuple[int, ...]]
    """Of the inputs, then the output."""
    expect: Callable
    """Of the inputs, then the output's first values."""
    work: int | None
    dtypes: str = "f32 f32"
    """Of the inputs, and of the output."""
    positive: bool = False
    on_memrefs: bool = True


def declared_by(version):
    """The ops in the LLVM's own headers."""
    folder = Path(open_llvm(version).tool("mlir-opt")).parents[1] / "include/mlir/Dialect/Linalg/IR"
    text = "".join(path.read_text() for path in folder.glob("*.h.inc"))
    return set(re.findall(r'StringLiteral\("linalg\.(\w+)"', text))


def named(name, attributes="", zero_points=False):
    ins = "ins(%x0, %x1, %three, %five : X0, X1, i32, i32)" if zero_points else "INS"
    return f"linalg.{name} {attributes} {ins} OUTS -> Y"


def less_zero_points(a, b):
    return a.astype(np.int32) - 3, b.astype(np.int32) - 5


def unsigned(x):
    return x.astype(np.int8).view(np.uint8).astype(np.int32)


SIZES = {"b": 2, "m": 3, "n": 4, "k": 5, "i": 2, "j": 3, "l": 2, "c": 3, "f": 4, "g": 2}


def contraction(name, formula, attributes="", prepare=None):
    shapes = [tuple(SIZES[each] for each in part) for part in re.split(",|->", formula)]
    return Use(
        named(name, attributes, prepare is less_zero_points),
        shapes,
        lambda a, b, y: y + np.einsum(formula, *(prepare(a, b) if prepare else (a, b))),
        math.prod(SIZES[each] for each in set(formula) - set(",->")),
        "i8 i32" if prepare else "f32 f32",
    )


def windowed(name):
    """A convolution or a pooling, whose name gives its layouts."""
    quantised, is_plain = name.endswith("_q"), len(name) == len("conv_1d")
    words = name.removesuffix("_q").split("_")
    if is_plain:
        image = window = output = "dhw"[-int(name[5]) :]
    elif words[0] == "pooling":
        image, window, output = words[1], re.sub("[nc]", "", words[1]), words[1]
    else:
        image, window = words[-2:]
        output = image + "m" * ("m" in window) if "depthwise" in name else image.replace("c", "f")
    space = re.sub("[^dhw]", "", image)
    stride, dilation = (1, 1) if is_plain else (2, 3)
    places, taps = {"d": 2, "h": 3, "w": 4}, {"d": 2, "h": 2, "w": 3}
    extent = {s: (places[s] - 1) * stride + (taps[s] - 1) * dilation + 1 for s in space}
    sizes = SIZES | {"n": 2}
    shapes = [
        tuple((sizes | spatial)[each] for each in layout)
        for layout, spatial in ((image, extent), (window, taps), (output, places))
    ]
    tapped = re.sub("[dhw]", lambda each: each[0].upper(), window)

    def windows(x):
        spans = [(taps[s] - 1) * dilation + 1 for s in space]
        steps = [stride if each in space else 1 for each in image] + [dilation] * len(space)
        every = sliding_window_view(x, spans, [image.index(s) for s in space])
        return every[tuple(slice(None, None, step) for step in steps)]

    def convolve(x, w, y):
        x, w = less_zero_points(x, w) if quantised else (x, w)
        return y + np.einsum(f"{image}{space.upper()},{tapped}->{output}", windows(x), w)

    def pool(x, _, y):
        fold = {"sum": np.add, "max": np.maximum, "min": np.minimum}[words[2]]
        x, y = (unsigned(x), unsigned(y)) if "unsigned" in name else (x, y)
        folded = fold(y, fold.reduce(windows(x), tuple(range(-len(space), 0))))
        return folded.astype(np.int8) if "unsigned" in name else folded

    steps = f"strides = dense<{stride}> : T, dilations = dense<{dilation}> : T"
    attributes = "" if is_plain else f"{{{steps}}}".replace("T", f"tensor<{len(space)}xi64>")
    summed = [size for each, size in zip(window, shapes[1], strict=True) if each not in "fgm"]
    terms = math.prod(summed) // (SIZES["c"] if "depthwise" in name else 1)
    return Use(
        named(name, attributes, quantised),
        shapes,
        pool if words[0] == "pooling" else convolve,
        math.prod(shapes[2]) * terms,
        "i8 i32" if quantised else "i8 i8" if "unsigned" in name else "f32 f32",
    )


def each_element(name, function, inputs=1, attributes="", **more):
    shapes = [(3, 5)] * (inputs + 1)
    return Use(named(name, attributes), shapes, lambda *xs: function(*xs[:-1]), 15, **more)


def softmax(x, _, axis=1):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def packed(x, _):
    """In tiles of 2 rows and 4 columns, with both the tiles and their insides transposed."""
    x = np.pad(x, [(0, -x.shape[0] % 2), (0, -x.shape[1] % 4)], constant_values=2)
    return x.reshape(-1, 2, x.shape[1] // 4, 4).transpose(2, 0, 3, 1)


def unpacked(x, y):
    return x.transpose(1, 3, 0, 2).reshape(2 * x.shape[1], -1)[: y.shape[0], : y.shape[1]]


def relayouts(dialect):
    tiles = "outer_dims_perm = [1, 0] inner_dims_pos = [1, 0] inner_tiles = [4, 2]"
    tiles += " into %y : X0 -> Y"
    use = partial(Use, work=0, on_memrefs=False)
    pack, unpack, blocks = f"{dialect}.pack %x0", f"{dialect}.unpack %x0 {tiles}", (2, 3, 4, 2)
    return {
        "pack": use(f"{pack} {tiles}", [(6, 8), blocks], packed),
        "pack_padded": use(f"{pack} padding_value(%two : f32) {tiles}", [(5, 7), blocks], packed),
        "unpack": use(unpack, [blocks, (6, 8)], unpacked),
        "unpack_padded": use(unpack, [blocks, (5, 7)], unpacked),
    }


def random_fill(y):
    """The generator's two rounds, in 32-bit arithmetic."""
    row, column = np.indices(y.shape, np.int32)
    first = (row + np.int32(3)) * np.int32(1103515245) + np.int32(12345)
    second = (column + first) * np.int32(1103515245) + np.int32(12345)
    return (second + 2147483647.0) * (4 * 2.3283064e-10) - 1


# The three transforms have meaning only together, as a convolution.
WINOGRAD = """tensor.empty() : tensor<4x4x3x2xf32>
  %f = linalg.winograd_filter_transform fmr(F_2_3) ins(%x1 : X1) outs(%r : tensor<4x4x3x2xf32>)
      -> tensor<4x4x3x2xf32>
  %e = tensor.empty() : tensor<4x4x2x2x1x3xf32>
  %i = linalg.winograd_input_transform fmr(F_2_3) ins(%x0 : X0) outs(%e : tensor<4x4x2x2x1x3xf32>)
      -> tensor<4x4x2x2x1x3xf32>
  %fs = tensor.collapse_shape %f [[0, 1], [2], [3]] : tensor<4x4x3x2xf32> into tensor<16x3x2xf32>
  %is = tensor.collapse_shape %i [[0, 1], [2, 3, 4], [5]]
      : tensor<4x4x2x2x1x3xf32> into tensor<16x4x3xf32>
  %z = arith.constant dense<0.0> : tensor<16x4x2xf32>
  %p = linalg.batch_matmul ins(%is, %fs : tensor<16x4x3xf32>, tensor<16x3x2xf32>)
      outs(%z : tensor<16x4x2xf32>) -> tensor<16x4x2xf32>
  %ps = tensor.expand_shape %p [[0, 1], [2, 3, 4], [5]] output_shape [4, 4, 2, 2, 1, 2]
      : tensor<16x4x2xf32> into tensor<4x4x2x2x1x2xf32>
  %last = linalg.winograd_output_transform fmr(F_2_3) ins(%ps : tensor<4x4x2x2x1x2xf32>)
      OUTS -> Y"""
# Two small matrix products a tile in each transform, and the products between them.
WINOGRAD_WORK = 6 * (36 + 48) + 12 * (64 + 64) + 16 * 4 * 3 * 2 + 8 * (32 + 16)


def convolved(x, w, y):
    return y + np.einsum("nhwcij,fijc->nhwf", sliding_window_view(x, (3, 3), (1, 2)), w)


def maps(*results):
    listed = (f"affine_map<(m, n, k) -> ({', '.join(each)})>" for each in results)
    return f"indexing_maps = [{', '.join(listed)}]"


CONTRACTIONS = {
    "dot": "k,k->", "matvec": "mk,k->m", "vecmat": "k,kn->n", "matmul": "mk,kn->mn",
    "matmul_transpose_a": "km,kn->mn", "matmul_transpose_b": "mk,nk->mn",
    "batch_matmul": "bmk,bkn->bmn", "batch_matmul_transpose_a": "bkm,bkn->bmn",
    "batch_matmul_transpose_b": "bmk,bnk->bmn", "batch_matvec": "bmk,bk->bm",
    "batch_vecmat": "bk,bkn->bn", "batch_reduce_matmul": "bmk,bkn->mn",
    "mmt4d": "mkil,nkjl->mnij", "batch_mmt4d": "bmkil,bnkjl->bmnij",
}  # fmt: skip
UNARY = {
    "abs": np.abs, "ceil": np.ceil, "floor": np.floor, "round": np.round, "exp": np.exp,
    "negf": np.negative, "square": np.square, "tanh": np.tanh, "erf": np.vectorize(math.erf),
}  # fmt: skip
OF_POSITIVE = {
    "log": np.log, "sqrt": np.sqrt, "rsqrt": lambda x: x**-0.5, "reciprocal": lambda x: 1 / x,
}  # fmt: skip
BINARY = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide, "max": np.maximum,
    "min": np.minimum, "powf": np.power,
}  # fmt: skip
EACH = "affine_map<(i, j) -> (i, j)>"
OTHERS = {
    "quantized_matmul": contraction("quantized_matmul", "mk,kn->mn", "", less_zero_points),
    "quantized_batch_matmul": contraction(
        "quantized_batch_matmul", "bmk,bkn->bmn", "", less_zero_points
    ),
    "matmul_unsigned": contraction(
        "matmul_unsigned", "mk,kn->mn", "", lambda *xs: map(unsigned, xs)
    ),
    "contract": contraction("contract", "km,nk->nm", maps("km", "nk", "nm")),
    "div_unsigned": each_element(
        "div_unsigned", np.floor_divide, 2, dtypes="i32 i32", positive=True
    ),
    "elemwise_unary": each_element("elemwise_unary", np.abs, 1, "{fun = #linalg.unary_fn<abs>}"),
    "elemwise_binary": each_element(
        "elemwise_binary", np.subtract, 2, "{fun = #linalg.binary_fn<sub>}"
    ),
    "elementwise": each_element(
        "elementwise", np.subtract, 2, "kind=#linalg.elementwise_kind<sub>"
    ),
    "select": Use(
        "arith.constant dense<[true, false, true]> : tensor<3xi1>\n"
        "%last = linalg.select ins(%r, %x0, %x1 : tensor<3xi1>, X0, X1) OUTS -> Y",
        [(3,)] * 3, lambda a, b, _: np.where([1, 0, 1], a, b), 3, on_memrefs=False,
    ),
    "copy": Use(named("copy"), [(3, 5)] * 2, lambda x, _: x, 0),
    "fill": Use("linalg.fill ins(%two : f32) OUTS -> Y", [(3,)], lambda y: np.full(3, 2), 0),
    "fill_rng_2d": Use(
        "linalg.fill_rng_2d ins(%low, %high, %three : f64, f64, i32) OUTS -> Y",
        [(3, 5)], random_fill, 0, "f64 f64",
    ),
    "transpose": Use(
        "linalg.transpose INS OUTS permutation = [1, 0]", [(3, 5), (5, 3)], lambda x, _: x.T, 0
    ),
    "broadcast": Use(
        "linalg.broadcast INS OUTS dimensions = [0]", [(5,), (3, 5)],
        lambda x, _: np.tile(x, (3, 1)), 0,
    ),
    "map": Use("linalg.map {arith.mulf} INS OUTS", [(3, 5)] * 3, lambda a, b, _: a * b, 15),
    "reduce": Use(
        "linalg.reduce {arith.addf} INS OUTS dimensions = [1]", [(3, 5), (3,)],
        lambda x, y: y + x.sum(1), 15,
    ),
    "generic": Use(
        f"""linalg.generic {{indexing_maps = [{EACH}, {EACH}],
            iterator_types = ["parallel", "parallel"]}} INS OUTS {{
        ^bb0(%x: f32, %old: f32):
          %j = linalg.index 1 : index
          %whole = arith.index_cast %j : index to i32
          %column = arith.sitofp %whole : i32 to f32
          %scaled = arith.mulf %x, %column : f32
          %sum = arith.addf %scaled, %old : f32
          %new = math.absf %sum : f32
          linalg.yield %new : f32
        }} -> Y""",
        [(3, 5)] * 2, lambda x, y: abs(x * np.arange(5) + y), 30,
    ),
    "softmax": Use(named("softmax", "dimension(1)"), [(2, 5, 3)] * 2, softmax, 5 * 30),
    "winograd": Use(
        WINOGRAD, [(1, 6, 6, 3), (2, 3, 3, 3), (1, 4, 4, 2)], convolved, WINOGRAD_WORK,
        on_memrefs=False,
    ),
}  # fmt: skip


@cache
def uses_in(version):
    """By a name of ours. An op that nothing here knows has none."""
    declared = declared_by(version)
    uses = {name: contraction(name, formula) for name, formula in CONTRACTIONS.items()} | OTHERS
    uses |= {name: each_element(name, f) for name, f in UNARY.items()}
    uses |= {name: each_element(name, f, positive=True) for name, f in OF_POSITIVE.items()}
    uses |= {name: each_element(name, f, 2, positive=True) for name, f in BINARY.items()}
    uses |= {name: windowed(name) for name in sorted(declared) if re.search("conv_|pooling", name)}
    uses |= relayouts("linalg" if "pack" in declared else "tensor")
    if "conv_2d_ngchw_gfchw" not in declared:
        # Until it got a name of its own, this layout went by the other's.
        misnamed = windowed("conv_2d_ngchw_gfchw")
        uses["conv_2d_ngchw_fgchw"] = replace(misnamed, text=misnamed.text.replace("gfc", "fgc"))
    if "contract" in declared:
        text = named("matmul", maps("km", "nk", "mn"))
        uses["matmul_with_maps"] = replace(contraction("matmul", "km,nk->mn"), text=text)
    return {name: use for name, use in uses.items() if ops_of(use) <= declared}


def ops_of(use):
    return set(re.findall(r"(?<!#)linalg\.(\w+)", use.text))


CONSTANTS = """
  %two = arith.constant 2.0 : f32
  %three = arith.constant 3 : i32
  %five = arith.constant 5 : i32
  %low = arith.constant -1.0 : f64
  %high = arith.constant 3.0 : f64
"""


def dtypes_of(use):
    inputs, output = use.dtypes.split()
    return [inputs] * (len(use.shapes) - 1) + [output]


def types_of(use, container):
    parts = zip(use.shapes, dtypes_of(use), strict=True)
    return [f"{container}<{'x'.join(map(str, (*shape, dtype)))}>" for shape, dtype in parts]


def function_of(name, use, container):
    *ins, out = types_of(use, container)
    names = [f"%x{i}" for i in range(len(ins))]
    text = use.text.replace("INS", f"ins({', '.join(names)} : {', '.join(ins)})")
    text = text.replace("OUTS", "outs(%y : Y)")
    if container == "memref":
        body, gives = f"{text.removesuffix('-> Y')}\nreturn", ""
    else:
        body, gives = f"%r = {text}\nreturn {'%last' if '%last' in text else '%r'} : Y", "-> Y"
    takes = ", ".join([*(f"%x{i}: X{i}" for i in range(len(ins))), "%y: Y"])
    text = f"func.func @{name}({takes}) {gives} {{{CONSTANTS}{body}\n}}\n"
    return re.sub(r"\bX(\d)\b|\bY\b", lambda found: ins[int(found[1])] if found[1] else out, text)


def write_group(parent, name, version, names, container):
    """A kernel with no `work` that calls each of these uses, and a reference for it."""
    every, on_tensors = uses_in(version), container == "tensor"
    text, args, results, takes, calls, gives = "", [], [], [], [], []
    for each in names:
        use = every[each]
        text += function_of(f"use_{each}", use, container)
        kinds = types_of(use, container)
        for i, (shape, dtype) in enumerate(zip(use.shapes, dtypes_of(use), strict=True)):
            init = {"init": {"low": 1, "high": 4}} if use.positive else {}
            args.append({"name": f"{each}{i}", "dtype": dtype, "shape": list(shape), **init})
        takes += [f"%{each}{i}: {kind}" for i, kind in enumerate(kinds)]
        operands = ", ".join(f"%{each}{i}" for i in range(len(kinds)))
        call = f"call @use_{each}({operands}) : ({', '.join(kinds)})"
        calls.append(f"%{each} = {call} -> {kinds[-1]}" if on_tensors else f"{call} -> ()")
        if on_tensors:
            gives.append(kinds[-1])
            results.append({"name": each, "dtype": dtype, "shape": list(shape), "role": "result"})
        else:
            args[-1]["role"] = "inout"
    returned = f"{', '.join(f'%{each}' for each in names)} : {', '.join(gives)}" if gives else ""
    body = "\n".join([*calls, f"return {returned}"])
    text += f"func.func @{name}({', '.join(takes)}) -> ({', '.join(gives)}) {{\n{body}\n}}\n"
    reference = REFERENCE.format(
        root=str(Path(__file__).parents[2]), llvm=version, names=names, results=on_tensors
    )
    keys = {"source": "kernel.mlir", "args": args + results, "params": {}, "work": None}
    return write_kernel(parent, name, text=text, reference=reference, **keys)


REFERENCE = """
import sys
sys.path.insert(0, {root!r})
from tests.support.linalg_ops import expected

def reference(**inputs):
    return expected({llvm!r}, {names!r}, inputs, {results})
"""


def expected(llvm, names, inputs, as_results):
    uses, outputs = uses_in(llvm), {}
    for name in names:
        arrays = [inputs[f"{name}{i}"] for i in range(len(uses[name].shapes))]
        outputs[name if as_results else f"{name}{len(arrays) - 1}"] = uses[name].expect(*arrays)
    return outputs

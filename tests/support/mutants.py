"""Wrong versions of the bundled kernels, and right ones that round differently: each is an edit
of the kernel's own source."""

import re

from orchestrator.schema.base import C_TYPES, is_float

# For each MLIR kernel: how many loops it has, those of its sum, and one operand with its indices.
NESTS = {
    "matmul_tiled": (3, {1: "K"}, "%y", "%b[%i1, %i2] : !B"),
    "fully_connected": (3, {1: "C"}, "%x", "%features[%i0, %i1] : !Features"),
    "pointwise_conv2d": (4, {2: "C"}, "%x", "%image[%i0, %i1, %i2] : !Image"),
    "depthwise_conv2d": (5, {2: "KH", 3: "KW"}, "%y", "%weights[%i2, %i3, %i4] : !Weights"),
    "conv2d": (6, {2: "KH", 3: "KW", 4: "C"}, "%y", "%weights[%i2, %i3, %i4, %i5] : !Weights"),
}

SKIP_REMAINDER = ("i < N;", "i < N - N % 8;")
ADDITIONS = {
    "term": ("+ b[i]", "+ (i == N / 2 ? 0 : b[i])"),
    "remainder": SKIP_REMAINDER,
    "index": ("b[i]", "b[i - (i == N - 1)]"),
    "sign": ("+ b[i]", "+ (i == N / 2 ? -b[i] : b[i])"),
}
EDITS = {
    "vec_add": ADDITIONS,
    "vec_add_into": ADDITIONS,
    "vec_add_noalias": ADDITIONS,
    "vec_add_overlap": ADDITIONS,
    "axpy": {
        "term": ("alpha * x[i]", "i == N / 2 ? 0 : alpha * x[i]"),
        "remainder": SKIP_REMAINDER,
        "index": ("x[i]", "x[i - (i == N - 1)]"),
        "sign": ("x[i]", "(i == N / 2 ? -x[i] : x[i])"),
    },
    "dot": {
        "term": ("x[i] * y[i]", "i == N / 2 ? 0 : x[i] * y[i]"),
        "remainder": SKIP_REMAINDER,
        "index": ("y[i]", "y[i - (i == N - 1)]"),
        "sign": ("y[i]", "(i == N / 2 ? -y[i] : y[i])"),
    },
    "prefix_sum": {
        "term": ("+ x[i]", "+ (i == N - 2 ? 0 : x[i])"),
        "remainder": ("+ x[i]", "+ (i < N - N % 8 ? x[i] : 0)"),
        "index": ("x[i]", "x[i - (i == N - 1)]"),
        "sign": ("+ x[i]", "+ (i == N - 2 ? -x[i] : x[i])"),
    },
    "matmul_tuned": {
        "term": ("= a[i * K + k];", "= depth < DEPTH && k == 1 ? 0 : a[i * K + k];"),
        "remainder": ("depth = MIN(DEPTH, K - k);", "depth = MIN(DEPTH, K - K % 8 - k);"),
        "index": ("= a[i * K + k];", "= a[i * K + k - (depth < DEPTH && k == 1)];"),
        "sign": ("= a[i * K + k];", "= (depth < DEPTH && k == 1 ? -1 : 1) * a[i * K + k];"),
    },
}


def wrong_versions(kernel, small):
    """By name. One has zeros in place of the outputs that are smaller than `small`."""
    if kernel.name in NESTS:
        texts = dict(_wrong_nests(kernel, small))
        return {name: _with_text(kernel, kernel.source, text) for name, text in texts.items()}
    if kernel.name not in EDITS:
        return {}
    source = kernel.c_source
    texts = {name: _replaced(source.text, *edit) for name, edit in EDITS[kernel.name].items()}
    if not kernel.signature.returns:
        texts["small"] = _zeroing_c(kernel, small)
    return {name: _with_text(kernel, source, text) for name, text in texts.items()}


def reordered_versions(kernel):
    """Right ones, by name."""
    source, versions = kernel.source, {}
    if source.language == "mlir" and "arith.addf" in source.text:
        text = re.sub(r"(arith\.(addf|mulf) %\w+, %\w+)", r"\1 fastmath<fast>", source.text)
        versions["fast math"] = _with_text(kernel, source, text)
    if kernel.name == "dot":
        backwards = _replaced(source.text, "i = 0; i < N; i++", "i = N; i--;")
        versions["backwards"] = _with_text(kernel, source, backwards)
    return versions


def retyped(kernel, dtype):
    """A C kernel on floats, in a dtype that its manifest does not offer."""
    signature = kernel.signature
    args = tuple(arg.model_copy(update={"dtype": dtype}) for arg in signature.args)
    signature = signature.model_copy(update={"args": args, "returns": signature.returns and dtype})
    text = re.sub(r"\bfloat\b", C_TYPES[dtype], kernel.source.text)
    kernel = kernel.model_copy(update={"signature": signature, "dtype": dtype})
    return _with_text(kernel, kernel.source, text)


def _replaced(text, old, new):
    assert text.count(old) == 1, old
    return text.replace(old, new)


def _with_text(kernel, source, text):
    source = source.model_copy(update={"text": text})
    twin = source if source.language == "c" else None
    return kernel.model_copy(update={"source": source, "c_source": twin})


def _zeroing_c(kernel, small):
    (output,) = (buffer for buffer in kernel.signature.buffers if buffer.role != "in")
    each = f"{output.name}[at]"
    loop = f"for (long at = 0; at < {output.elements}; at++)"
    zeroing = f"{loop} if ({each} < {small} && {each} > -{small}) {each} = 0;"
    return re.sub(r"((return c;\s*)?}\s*)\Z", rf"{zeroing}\1", kernel.c_source.text, count=1)


def _wrong_nests(kernel, small):
    loops, sums, operand, load = NESTS[kernel.name]
    text, acc = kernel.source.text, kernel.signature.buffers[-1].dtype
    *_, (inner, name) = sums.items()
    length = kernel.params[name]

    def where(places, test="eq"):
        """Defines %hit, which holds where the loops are at these places."""
        lines = [f"%i{loop} = linalg.index {loop} : index" for loop in range(loops)]
        lines.append("%all0 = arith.constant true")
        for n, (loop, place) in enumerate(places.items()):
            lines += [
                f"%at{n} = arith.constant {place} : index",
                f"%is{n} = arith.cmpi {test}, %i{loop}, %at{n} : index",
                f"%all{n + 1} = arith.andi %all{n}, %is{n} : i1",
            ]
        return "\n".join([*lines, f"%hit = arith.andi %all0, %all{len(places)} : i1\n"])

    def yielding(hit, value, *lines):
        chosen = f"%chosen = arith.select %hit, {value}, %next : {acc}\nlinalg.yield %chosen"
        return _replaced(text, "linalg.yield %next", hit + "\n".join([*lines, chosen]))

    last = {loop: kernel.params[size] - 1 for loop, size in sums.items()}
    subtract = "arith.subf" if is_float(acc) else "arith.subi"
    yield "term", yielding(where(last), "%sum")
    yield "term of one element", yielding(where(dict.fromkeys(range(loops), 0) | last), "%sum")
    yield "remainder", yielding(where({inner: length - length % 8}, "uge"), "%sum")
    yield "sign", yielding(where(last), "%less", f"%less = {subtract} %sum, %product : {acc}")

    wide = f"%wide_{operand[1]} ="
    shifted = [
        where(last),
        "%shift = arith.index_castui %hit : i1 to index",
        f"%before = arith.subi %i{inner}, %shift : index",
        f"%other = memref.load {load.replace(f'%i{inner}', '%before')}",
        wide,
    ]
    text_with_other = re.sub(rf"({wide} \S+) {operand}", r"\1 %other", text)
    yield "index", _replaced(text_with_other, wide, "\n".join(shifted))
    yield "small", _replaced(text, "  return", _zeroing_mlir(kernel, small) + "  return")


def _zeroing_mlir(kernel, small):
    output = kernel.signature.buffers[-1]
    acc, rank = output.dtype, len(output.shape)
    dims, loops = ", ".join(f"d{n}" for n in range(rank)), ", ".join(['"parallel"'] * rank)
    size, below = ("math.absf", "cmpf olt") if is_float(acc) else ("math.absi", "cmpi slt")
    number = float if is_float(acc) else int
    return f"""
      linalg.generic {{indexing_maps = [affine_map<({dims}) -> ({dims})>],
          iterator_types = [{loops}]}} outs(%{output.name} : !{output.name.capitalize()}) {{
      ^bb0(%value: {acc}):
        %small = arith.constant {number(small)} : {acc}
        %nothing = arith.constant {number(0)} : {acc}
        %size = {size} %value : {acc}
        %is_small = arith.{below}, %size, %small : {acc}
        %kept = arith.select %is_small, %nothing, %value : {acc}
        linalg.yield %kept : {acc}
      }}
    """

"""What an MLIR function does with its arguments, and how much work, where that is plain to see."""

import re
from dataclasses import dataclass
from math import isqrt, prod

from orchestrator.mlir.text import bracketed, split
from orchestrator.schema.kernel import Role

_LINALG = re.compile(r"\blinalg\.(?!yield|index)(\w+)")
_OPERANDS = re.compile(r"\b(ins|outs)\s*(?=\()")
_ARITHMETIC = re.compile(r"\b(?:arith\.(?!constant)|math\.)(\w+)")
_MOVES = {"fill", "copy", "transpose", "broadcast"}
_ELEMENTWISE = {"add", "sub", "mul", "div", "max", "min", "elemwise_binary"}
_MATMULS = {"matmul", "matmul_transpose_a", "matmul_transpose_b"}
_FILTER_AXES_SUMMED = {
    "conv_1d": slice(None), "conv_2d": slice(None), "conv_3d": slice(None),
    "conv_1d_nwc_wcf": slice(-1), "conv_2d_nhwc_hwcf": slice(-1),
    "conv_1d_ncw_fcw": slice(1, None), "conv_2d_nchw_fchw": slice(1, None),
    "conv_2d_nhwc_fhwc": slice(1, None), "depthwise_conv_2d_nhwc_hwc": slice(2),
    "depthwise_conv_2d_nhwc_hwcm": slice(2), "depthwise_conv_2d_nchw_chw": slice(1, None),
}  # fmt: skip
_CONTROL_FLOW = re.compile(r"\b(scf\.|cf\.|affine\.(for|if|parallel)|(func\.)?call\b)")
_READ_BEFORE = re.compile(
    r"(\b(memref\.(load|dim|copy)|affine\.(vector_)?load|vector\.(load|transfer_read))\s+"
    r"|\bins\s*\([^():]*)$"
)


@dataclass(frozen=True)
class _Op:
    name: str
    attributes: str
    ins: str
    outs: str
    region: str
    outs_at: int


def role_of(argument: str, body: str) -> Role:
    """`inout` is always safe; `in` and `out` are given only where the text proves them."""
    uses = [use.start() for use in re.finditer(re.escape(argument) + r"(?![\w$.-])", body)]
    if all(_READ_BEFORE.search(body, max(use - 500, 0), use) for use in uses):
        return "in"
    if _CONTROL_FLOW.search(body, 0, uses[0]):
        return "inout"
    for op in _ops(body):
        if op.outs_at <= uses[0] < op.outs_at + len(op.outs) and _overwrites(op):
            return "out"
    return "inout"


def work_of(body: str) -> int | None:
    """None unless all the arithmetic is in linalg ops whose count is known, each run once."""
    ops = _ops(body)
    outside = len(_ARITHMETIC.findall(body)) - sum(len(_ARITHMETIC.findall(o.region)) for o in ops)
    if not ops or outside or _CONTROL_FLOW.search(body) or "vector." in body:
        return None
    counts = [_work(op) for op in ops]
    return None if None in counts else sum(count or 0 for count in counts)


def _ops(body: str) -> list[_Op]:
    ops = []
    starts = list(_LINALG.finditer(body))
    for op, end in zip(starts, [*(op.start() for op in starts[1:]), len(body)], strict=False):
        lists = {found[1]: found.end() for found in _OPERANDS.finditer(body, op.end(), end)}
        if "outs" not in lists:
            ops.append(_Op("unknown", "", "", "", "", op.end()))
            continue
        outs, after = bracketed(body, lists["outs"])
        opening = re.compile(r"\s*(?=\{\s*\^)").match(body, after)
        ops.append(
            _Op(
                name=op[1],
                attributes=body[op.end() : min(lists.values())],
                ins=bracketed(body, lists["ins"])[0] if "ins" in lists else "",
                outs=outs,
                region=bracketed(body, opening.end())[0] if opening else "",
                outs_at=lists["outs"] + 1,
            )
        )
    return ops


def _overwrites(op: _Op) -> bool:
    if op.name != "generic":
        return op.name in _MOVES | _ELEMENTWISE
    block = re.match(r"\s*\^\w+\(([^)]*)\)", op.region)
    if not (block and _is_elementwise(op) and (values := re.findall(r"%[\w$.]+", block[1]))):
        return False
    return values[-1] not in re.findall(r"%[\w$.]+", op.region[block.end() :])


def _is_elementwise(op: _Op) -> bool:
    """Whether a generic op visits each element of its one output exactly once."""
    maps = re.findall(r"affine_map<\s*\(([^)]*)\)\s*->\s*\(([^)]*)\)\s*>", op.attributes)
    every_map_is_plain = len(maps) == (op.ins + op.outs).count("%") > 0
    return (
        every_map_is_plain
        and op.outs.count("%") == 1
        and sorted(split(maps[-1][0])) == sorted(split(maps[-1][1]))
    )


def _work(op: _Op) -> int | None:
    if op.name in _MOVES:
        return 0
    shapes = [
        [int(size) for size in sizes.split("x")[:-1]]
        for sizes in re.findall(r"(?:tensor|memref)<((?:\d{1,19}x)*)[a-z]", op.ins + op.outs)
    ]
    if not shapes or "?" in op.ins + op.outs:
        return None
    elements = [prod(shape) for shape in shapes]
    if op.name == "generic":
        steps = [name[:3] for name in _ARITHMETIC.findall(op.region)]
        counts_one = steps in (["add"], ["sub"], ["mul"], ["mul", "add"])
        return elements[-1] if counts_one and _is_elementwise(op) else None
    if op.name in _ELEMENTWISE:
        return elements[-1]
    if len(shapes) != 3 or "indexing_maps" in op.attributes:
        return None
    if op.name in _FILTER_AXES_SUMMED:
        return elements[2] * prod(shapes[1][_FILTER_AXES_SUMMED[op.name]])
    if op.name.removeprefix("batch_") in _MATMULS:
        # The operands hold MK, KN and MN elements, each times the batch.
        return isqrt(prod(elements) // (prod(shapes[2][:-2]) or 1))
    return max(elements) if op.name in ("dot", "matvec", "vecmat") else None

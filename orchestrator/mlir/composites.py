"""The linalg ops that are no single loop nest, and that no pass of `mlir-opt` lowers.

LLVM 17 cannot run a transform script, so softmax, pack and unpack are rewritten here, alike for
every version. Winograd's transforms came later, and their constants must be their LLVM's own.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from orchestrator.mlir.text import Op, read, replaced, shaped, walk

_PACKS = ("linalg.pack", "tensor.pack")
_UNPACKS = ("linalg.unpack", "tensor.unpack")
_WINOGRAD = "linalg.winograd_"


class _Operand(NamedTuple):
    name: str
    kind: str
    indices: Sequence[str]


def is_composite(op: Op) -> bool:
    return op.name in ("linalg.softmax", *_PACKS, *_UNPACKS) or op.name.startswith(_WINOGRAD)


def decomposed(normal: str, frees: bool = False) -> tuple[str, list[str]]:
    """The text, no longer in the normal form, and the passes that finish the job.

    With `frees`, no later pass will free temporaries.
    """
    module, changes, passes = read(normal), {}, []
    for op in filter(is_composite, walk([module])):
        if op.name.startswith(_WINOGRAD):
            script, last = Path(__file__).with_name("winograd.mlir"), module.span[-1]
            changes[last] = script.read_text(encoding="utf-8") + normal.split("\n")[last]
            passes = ["--transform-interpreter=entry-point=orch_winograd"]
            continue
        if op.name == "linalg.softmax":
            lines = _softmax(op, frees)
        else:
            lines = _pack(op) if op.name in _PACKS else _unpack(op)
        # `%_` starts a new name, which the line's number makes unique.
        lines = [line.replace("%_", f"%line{op.span[0]}_") for line in lines]
        changes[op.span[0]] = " ".join(f"{line} {op.location}" for line in lines)
    return replaced(normal, changes), passes


def _softmax(op: Op, frees: bool) -> list[str]:
    source, output = op.operands
    sizes, element = _sizes(source.kind), shaped(source.kind)[1]
    axis, loops = op.numbers("dimension")[0], _loops(len(sizes))
    kept = [i for i in range(len(sizes)) if i != axis]
    container = source.kind.partition("<")[0]
    row_kind = f"{container}<{''.join(f'{sizes[i]}x' for i in kept)}{element}>"
    dynamic = [i for i in kept if sizes[i] == "?"]
    lines = [line for i in dynamic for line in _size(source.name, source.kind, i)]
    lines += [
        f"%_zero = arith.constant 0.0 : {element}",
        f"%_one = arith.constant -1.0 : {element}",
        f"%_lowest = arith.divf %_one, %_zero : {element}",
    ]

    def step(name: str, ins: list[_Operand], out: _Operand, body: str) -> _Operand:
        body = body.replace(": T", f": {element}")
        lines.append(_generic(name, ins, out, loops, f"{body} linalg.yield %_r : {element}"))
        return out._replace(name=name) if op.results else out

    def row(name: str, start: str) -> _Operand:
        make = "tensor.empty" if op.results else "memref.alloc"
        lines.append(f"{name} = {make}({', '.join(f'%_size{i}' for i in dynamic)}) : {row_kind}")
        fill = f"linalg.fill ins({start} : {element}) outs({name} : {row_kind})"
        lines.append(f"{name}0 = {fill} -> {row_kind}" if op.results else fill)
        return _Operand(name + "0" * len(op.results), row_kind, [loops[i] for i in kept])

    x, y = _Operand(source.name, source.kind, loops), _Operand(output.name, output.kind, loops)
    larger = "%_c = arith.cmpf ogt, %_x0, %_y : T %_r = arith.select %_c, %_x0, %_y : T"
    peak = step("%_peak", [x], row("%_peaks", "%_lowest"), larger)
    y = step("%_exp", [x, peak], y, "%_d = arith.subf %_x0, %_x1 : T %_r = math.exp %_d : T")
    total = step("%_sum", [y], row("%_sums", "%_zero"), "%_r = arith.addf %_y, %_x0 : T")
    step(_result(op), [total], y, "%_r = arith.divf %_y, %_x0 : T")
    if frees and not op.results:
        lines += [f"memref.dealloc {each.name} : {row_kind}" for each in (peak, total)]
    return lines


def _pack(op: Op) -> list[str]:
    source, output = op.operands[:2]
    tiling, element = _Tiling(op, source.kind, output.kind), shaped(source.kind)[1]
    out = _Operand(output.name, output.kind, tiling.loops)
    if indices := tiling.whole_tiles():
        return [_copy(op, _Operand(source.name, source.kind, indices), out, tiling.loops)]
    lines, body, at = tiling.constants(), _indices(len(tiling.loops)), []
    inside = "%_true"
    lines.append(f"{inside} = arith.constant true")
    for axis, outer in enumerate(tiling.outer):
        if axis not in tiling.inner:
            at.append(f"%_i{outer}")
            continue
        lines += _size(source.name, source.kind, axis)
        body += [
            f"%_start{axis} = arith.muli %_i{outer}, {tiling.tile(axis)} : index",
            f"%_at{axis} = arith.addi %_start{axis}, %_i{tiling.inner[axis]} : index",
            f"%_below{axis} = arith.cmpi ult, %_at{axis}, %_size{axis} : index",
            f"%_inside{axis} = arith.andi {inside}, %_below{axis} : i1",
        ]
        at.append(f"%_at{axis}")
        inside = f"%_inside{axis}"
    load = _load(source.name, source.kind, at)
    if padding := op.segment(2):
        load = (
            f"scf.if {inside} -> {element} {{ %_e = {load} scf.yield %_e : {element} }} "
            f"else {{ scf.yield {padding[0].name} : {element} }}"
        )
    body.append(f"%_r = {load} linalg.yield %_r : {element}")
    return [*lines, _generic(_result(op), [], out, tiling.loops, " ".join(body))]


def _unpack(op: Op) -> list[str]:
    source, output = op.operands[:2]
    tiling = _Tiling(op, output.kind, source.kind)
    if indices := tiling.whole_tiles():
        packed = _Operand(source.name, source.kind, tiling.loops)
        return [_copy(op, packed, _Operand(output.name, output.kind, indices), tiling.loops)]
    loops = _loops(len(tiling.outer))
    body, at = _indices(len(loops)), {outer: f"%_i{i}" for i, outer in enumerate(tiling.outer)}
    for axis, inner in tiling.inner.items():
        body += [
            f"%_outer{axis} = arith.divui %_i{axis}, {tiling.tile(axis)} : index",
            f"%_inner{axis} = arith.remui %_i{axis}, {tiling.tile(axis)} : index",
        ]
        at |= {tiling.outer[axis]: f"%_outer{axis}", inner: f"%_inner{axis}"}
    load = _load(source.name, source.kind, [at[i] for i in sorted(at)])
    body.append(f"%_r = {load} linalg.yield %_r : {shaped(source.kind)[1]}")
    out = _Operand(output.name, output.kind, loops)
    return [*tiling.constants(), _generic(_result(op), [], out, loops, " ".join(body))]


class _Tiling:
    """For each axis of the plain tensor, the outer and the inner axis of the packed one."""

    def __init__(self, op: Op, plain: str, packed: str) -> None:
        self._plain, self._packed = _sizes(plain), _sizes(packed)
        rank, tiles = len(self._plain), op.numbers("static_inner_tiles")
        order = op.numbers("outer_dims_perm") or list(range(rank))
        self.loops = _loops(len(self._packed))
        self.outer = [order.index(axis) for axis in range(rank)]
        self.inner = {axis or 0: rank + i for i, axis in enumerate(op.numbers("inner_dims_pos"))}
        given = iter(op.operands[len(op.operands) - tiles.count(None) :])
        self._tiles = dict(zip(self.inner, (t or next(given).name for t in tiles), strict=True))

    def whole_tiles(self) -> list[str] | None:
        """The plain tensor's indices by the packed one's loops, if the tiles just cover it."""
        indices = [self.loops[outer] for outer in self.outer]
        for axis, tile in self._tiles.items():
            size, count = self._plain[axis], self._packed[self.outer[axis]]
            if isinstance(tile, str) or "?" in (size, count) or int(size) != int(count) * tile:
                return None
            indices[axis] += f" * {tile} + {self.loops[self.inner[axis]]}"
        return indices

    def tile(self, axis: int) -> str:
        return tile if isinstance(tile := self._tiles[axis], str) else f"%_tile{axis}"

    def constants(self) -> list[str]:
        fixed = ((axis, tile) for axis, tile in self._tiles.items() if isinstance(tile, int))
        return [f"%_tile{axis} = arith.constant {tile} : index" for axis, tile in fixed]


def _copy(op: Op, source: _Operand, out: _Operand, loops: Sequence[str]) -> str:
    return _generic(_result(op), [source], out, loops, f"linalg.yield %_x0 : {shaped(out.kind)[1]}")


def _generic(name: str, ins: list[_Operand], out: _Operand, loops: Sequence[str], body: str) -> str:
    """The body has the inputs' elements as `%_x0` and so on, and the output's as `%_y`."""
    maps = (f"affine_map<({', '.join(loops)}) -> ({', '.join(o.indices)})>" for o in (*ins, out))
    written = " ".join(out.indices).split()
    kinds = ('"parallel"' if loop in written else '"reduction"' for loop in loops)
    names, types = ", ".join(each.name for each in ins), ", ".join(each.kind for each in ins)
    elements = [f"%_x{i}: {shaped(each.kind)[1]}" for i, each in enumerate(ins)]
    elements.append(f"%_y: {shaped(out.kind)[1]}")
    text = (
        f"linalg.generic {{indexing_maps = [{', '.join(maps)}], "
        f"iterator_types = [{', '.join(kinds)}]}} {f'ins({names} : {types})' if ins else ''} "
        f"outs({out.name} : {out.kind}) {{ ^bb0({', '.join(elements)}): {body} }}"
    )
    return f"{name} = {text} -> {out.kind}" if out.kind.startswith("tensor<") else text


def _result(op: Op) -> str:
    return op.results[0].name if op.results else ""


def _sizes(kind: str) -> list[str]:
    return shaped(kind)[0] or []


def _loops(count: int) -> list[str]:
    return [f"d{i}" for i in range(count)]


def _indices(count: int) -> list[str]:
    return [f"%_i{i} = linalg.index {i} : index" for i in range(count)]


def _size(name: str, kind: str, axis: int) -> list[str]:
    return [
        f"%_axis{axis} = arith.constant {axis} : index",
        f"%_size{axis} = {kind.partition('<')[0]}.dim {name}, %_axis{axis} : {kind}",
    ]


def _load(name: str, kind: str, indices: Sequence[str]) -> str:
    load = "tensor.extract" if kind.startswith("tensor<") else "memref.load"
    return f"{load} {name}[{', '.join(indices)}] : {kind}"

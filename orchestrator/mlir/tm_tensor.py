"""torch-mlir's scan, sort and scatter, which its linalg output has and no LLVM can parse.

Each becomes the loops that torch-mlir's own back end would run, around the op's own body. They
are rewritten in the source, as torch-mlir prints them, and every line keeps its number.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from orchestrator.mlir.text import shaped, split

_OP = re.compile(
    r"(?P<results>%[\w$.:-]+) = tm_tensor\.(?P<name>scan|sort|scatter) (?P<head>[^\n]*) \{\n"
    r" *\^\w+\((?P<arguments>[^\n]*)\):\n(?P<body>(?:[^\n]*\n)*?)"
    r" *tm_tensor\.yield (?P<yielded>%[\w$.#-]+) : \w+\n *\} -> [^\n]*"
)


class _Tensor(NamedTuple):
    name: str
    kind: str

    @property
    def sizes(self) -> list[int]:
        return [int(size) for size in shaped(self.kind)[0] or ()]

    def load(self, name: str, indices: Sequence[str]) -> str:
        return f"{name} = tensor.extract {self.name}[{', '.join(indices)}] : {self.kind}"

    def store(self, name: str, value: str, indices: Sequence[str]) -> str:
        place = f"{self.name}[{', '.join(indices)}]"
        return f"{name} = tensor.insert {value} into {place} : {self.kind}"


class _Loops(NamedTuple):
    """A nest whose variables are `%_i0` and so on. `%_` starts a name that is made unique later."""

    ranges: Sequence[range]
    initial: Sequence[_Tensor]
    """What it updates. Its body has the tensors as `_current`, and leaves `%_new0` and so on."""
    before: Sequence[str]
    """What gives the arguments of the op's own body."""
    after: Sequence[str]


def without_tm_tensor(source: str) -> str:
    return _OP.sub(_as_loops, source) if "tm_tensor." in source else source


def _as_loops(op: re.Match[str]) -> str:
    head = op["head"]
    if "inclusive(false)" in head:
        return op[0]
    arguments = [each.partition(":")[0] for each in split(op["arguments"])]
    make = {"scan": _scan, "sort": _sort, "scatter": _scatter}[op["name"]]
    try:
        loops = make(head, arguments, op["yielded"])
    except (ValueError, IndexError):
        # It is not as torch-mlir writes it, and mlir-opt will refuse it at its line.
        return op[0]
    opening, closing = _nest(op["results"], loops)
    own = (opening, " ".join(loops.before), " ".join(loops.after), closing)
    first, second, third, last = (each.replace("%_", f"%tm{op.start()}_") for each in own)
    return f"{first}\n{second}\n{op['body']}{third}\n{last}"


def _scan(head: str, arguments: list[str], yielded: str) -> _Loops:
    (source,), (_, total) = _operands("ins", head), _operands("outs", head)
    axis, at = _numbers("dimension", head)[0], _variables(len(source.sizes))
    output, totals = _current([source, total])
    before = [
        f"%_earlier = arith.subi {at[axis]}, %_one : index",
        output.load(arguments[0], [*at[:axis], "%_earlier", *at[axis + 1 :]]),
        source.load(arguments[1], at),
    ]
    after = [
        output.store("%_new0", yielded, at),
        totals.store("%_new1", yielded, [*at[:axis], *at[axis + 1 :]]),
    ]
    ranges = [range(1 if i == axis else 0, size) for i, size in enumerate(source.sizes)]
    return _Loops(ranges, [source, total], before, after)


def _sort(head: str, arguments: list[str], in_order: str) -> _Loops:
    """A bubble sort. The op's body has two neighbours of each tensor, and compares them."""
    tensors, axis = _operands("outs", head), _numbers("dimension", head)[0]
    sizes = tensors[0].sizes
    *at, inner = _variables(len(sizes) + 1)
    left, right = ([*at[:axis], each, *at[axis + 1 :]] for each in (inner, "%_next"))
    before, after = [f"%_next = arith.addi {inner}, %_one : index"], []
    for i, tensor in enumerate(_current(tensors)):
        a, b, element = arguments[2 * i], arguments[2 * i + 1], shaped(tensor.kind)[1]
        before += [tensor.load(a, left), tensor.load(b, right)]
        after += [
            f"%_left{i} = arith.select {in_order}, {a}, {b} : {element}",
            f"%_right{i} = arith.select {in_order}, {b}, {a} : {element}",
            tensor.store(f"%_half{i}", f"%_left{i}", left),
            tensor._replace(name=f"%_half{i}").store(f"%_new{i}", f"%_right{i}", right),
        ]
    return _Loops([*map(range, sizes), range(sizes[axis] - 1)], tensors, before, after)


def _scatter(head: str, arguments: list[str], yielded: str) -> _Loops:
    """Each row of the indices says where one slice of the updates starts."""
    (updates, indices), original = _operands("ins", head), _operands("outs", head)
    (output,), at = _current(original), _variables(len(updates.sizes))
    within = [i if size > 1 else "%_zero" for i, size in zip(at, updates.sizes, strict=True)][1:]
    place = [*["%_zero"] * (len(output.sizes) - len(within)), *within]
    before, element = [updates.load(arguments[0], at)], shaped(indices.kind)[1]
    for column, axis in enumerate(_numbers("dimension_map", head) or range(indices.sizes[1])):
        before += [
            f"%_column{column} = arith.constant {column} : index",
            indices.load(f"%_given{column}", [at[0], f"%_column{column}"]),
            f"%_start{column} = arith.index_cast %_given{column} : {element} to index",
        ]
        if place[axis] == "%_zero":
            place[axis] = f"%_start{column}"
        else:
            before.append(f"%_at{column} = arith.addi %_start{column}, {place[axis]} : index")
            place[axis] = f"%_at{column}"
    before.append(output.load(arguments[1], place))
    after = [output.store("%_new0", yielded, place)]
    return _Loops([*map(range, updates.sizes)], original, before, after)


def _nest(results: str, loops: _Loops) -> tuple[str, str]:
    """Returns the text that opens the loops, and the text that closes them."""
    count, kinds = len(loops.initial), ", ".join(each.kind for each in loops.initial)
    opening = ["%_zero = arith.constant 0 : index", "%_one = arith.constant 1 : index"]
    closing: list[str] = []
    outer = [each.name for each in loops.initial]
    for depth, own in enumerate(loops.ranges):
        if depth == len(loops.ranges) - 1:
            inner = [each.name for each in _current(loops.initial)]
            yielded = [f"%_new{i}" for i in range(count)]
        else:
            inner = [f"%_state{depth}_{i}" for i in range(count)]
            yielded = [f"%_loop{depth + 1}#{i}" for i in range(count)]
        name = f"%_loop{depth}:{count}" if depth else results
        carried = ", ".join(f"{new} = {old}" for new, old in zip(inner, outer, strict=True))
        opening += [
            f"%_low{depth} = arith.constant {own.start} : index",
            f"%_high{depth} = arith.constant {own.stop} : index",
            f"{name} = scf.for %_i{depth} = %_low{depth} to %_high{depth} step %_one",
            f"iter_args({carried}) -> ({kinds}) {{",
        ]
        closing.insert(0, f"scf.yield {', '.join(yielded)} : {kinds} }}")
        outer = inner
    return " ".join(opening), " ".join(closing)


def _current(tensors: Sequence[_Tensor]) -> list[_Tensor]:
    return [tensor._replace(name=f"%_old{i}") for i, tensor in enumerate(tensors)]


def _variables(count: int) -> list[str]:
    return [f"%_i{i}" for i in range(count)]


def _operands(keyword: str, head: str) -> list[_Tensor]:
    found = re.search(rf"\b{keyword}\(([^:]*) : ([^)]*)\)", head)
    pairs = zip(split(found[1]), split(found[2]), strict=True) if found else ()
    return [_Tensor(*pair) for pair in pairs]


def _numbers(key: str, head: str) -> list[int]:
    found = re.search(rf"\b{key}(?:\(| = array<i64: )([\d, ]+)", head)
    return [int(number) for number in split(found[1])] if found else []

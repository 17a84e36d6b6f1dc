"""What an MLIR function does with its arguments, and whose memory its results are."""

from collections.abc import Iterator, Mapping
from itertools import takewhile

from orchestrator.mlir.text import Op, Value, affine_map, argument_attributes, items, walk
from orchestrator.schema.kernel import Role

_WHOLE_VIEWS = (
    "memref.cast", "memref.collapse_shape", "memref.expand_shape", "memref.reshape",
    "memref.transpose", "memref.assume_alignment", "tensor.cast", "tensor.collapse_shape",
    "tensor.expand_shape", "tensor.reshape", "bufferization.to_tensor",
)  # fmt: skip
_VIEWS = (
    *_WHOLE_VIEWS, "memref.subview", "memref.view", "memref.reinterpret_cast",
    "tensor.extract_slice", "vector.type_cast",
)  # fmt: skip
MATERIALISE = "bufferization.materialize_in_destination"
_COPIES = (MATERIALISE, "memref.copy", "memref.tensor_store")
_UPDATES_SECOND_OPERAND = (
    MATERIALISE, "tensor.insert", "tensor.insert_slice", "vector.transfer_write",
)  # fmt: skip
_READS_FIRST_OPERAND = (
    *_COPIES, "linalg.", "memref.load", "affine.load", "affine.vector_load", "tensor.extract",
    "vector.load", "vector.maskedload", "vector.gather", "vector.transfer_read",
)  # fmt: skip
_LOOPS = ("scf.for", "scf.forall", "affine.for")

Functions = Mapping[str, Op]


def role_of(argument: Value, functions: Functions) -> Role:
    """`inout` is always safe; `in` and `out` are given only where the body proves them."""
    function = argument.owner
    writable = argument_attributes(function)[argument.index].get("bufferization.writable")
    is_value = argument.kind.startswith("tensor<") and writable != "true"
    if is_value and not is_destination(argument, functions):
        return "in"
    return _role(argument, functions, ())


def is_destination(argument: Value, functions: Functions, callers: tuple[Op, ...] = ()) -> bool:
    """Whether the function demands that a tensor be put in this argument's memory."""
    within = (*callers, argument.owner)
    for op in walk(argument.owner.children):
        callee = callee_of(op, functions, within)
        for index, operand in enumerate(op.operands if callee or op.name == MATERIALISE else ()):
            if home_of(operand) is argument and (
                is_destination(callee.arguments[index], functions, within) if callee else index
            ):
                return True
    return False


def returned_by(function: Op) -> list[Value]:
    """Nothing, if it returns in several places."""
    returns = [op for op in function.children if op.name == "func.return"]
    return returns[0].operands if len(returns) == 1 else []


def viewed_by(value: Value, views: tuple[str, ...] = _VIEWS) -> Value:
    """What it is a view of, or else itself."""
    while value.maker in views:
        value = value.owner.operands[0]
    return value


def home_of(value: Value) -> Value:
    """Whose memory it is in, if every tensor on the way to it may be updated in place."""
    while earlier := updated_by(value := viewed_by(value)):
        value = earlier
    return value


def updated_by(value: Value) -> Value | None:
    """The tensor of which it is a later state."""
    op = value.owner
    if value.maker in _UPDATES_SECOND_OPERAND:
        return op.operands[1]
    if op.name in _LOOPS or value.maker in ("linalg.generic", "linalg.map"):
        from_end = len(op.arguments if value.declaration else op.results) - value.index
        if from_end <= len(op.results) and value.kind.startswith("tensor<"):
            return op.operands[-from_end]
    return None


def callee_of(op: Op, functions: Functions, callers: tuple[Op, ...]) -> Op | None:
    """None unless it is a call whose body can be followed to an end."""
    callee = functions.get(op.references[0]) if op.name == "func.call" else None
    return callee if callee and callee.children and callee not in callers else None


def maps_of(op: Op) -> list[tuple[list[str], list[str]]]:
    """For each operand, the loops and the expressions that index it."""
    return [affine_map(each) for each in items(op.attributes["indexing_maps"])]


def _role(argument: Value, functions: Functions, callers: tuple[Op, ...]) -> Role:
    function = argument.owner
    uses = [
        (op, index, _use(op, index, functions, (*callers, function)))
        for op, index in _users(argument)
    ]
    if all(role == "in" for _, _, role in uses):
        return "in"
    always_run = list(takewhile(lambda op: not op.name.startswith("cf."), function.children))
    for op, index, role in uses:
        operand = op.operands[index]
        # What is computed into a tensor need not reach that tensor's memory.
        if role != "out" or op.name != "linalg.generic" or not op.results:
            is_whole = viewed_by(operand, _WHOLE_VIEWS) is argument
            is_sure = op in always_run and (op.name in _COPIES or "tensor<" not in operand.kind)
            return "out" if role == "out" and is_whole and is_sure else "inout"
    return "inout"


def _users(argument: Value) -> Iterator[tuple[Op, int]]:
    """Of its elements, through any view."""
    for op in walk(argument.owner.children):
        if op.name not in (*_VIEWS, "memref.dim", "tensor.dim"):
            yield from ((op, i) for i, v in enumerate(op.operands) if viewed_by(v) is argument)


def _use(op: Op, index: int, functions: Functions, callers: tuple[Op, ...]) -> Role:
    operand = op.operands[index]
    if op.name in _COPIES:
        return "out" if index else "in"
    if _is_protected(operand) or index < _inputs(op):
        return "in"
    if callee := callee_of(op, functions, callers):
        # What it returns may be a view, through which the caller writes.
        lends = any(kind.startswith("memref<") for kind in op.result_types)
        role = _role(callee.arguments[index], functions, callers)
        return "inout" if lends and role == "in" else role
    return "out" if op.name == "linalg.generic" and _overwrites(op, index) else "inout"


def _is_protected(value: Value) -> bool:
    """Bufferization copies a memref's tensor before it writes, unless that is `writable`."""
    while value.maker in _VIEWS:
        if value.maker == "bufferization.to_tensor":
            return "writable" not in value.owner.attributes
        value = value.owner.operands[0]
    return False


def _inputs(op: Op) -> int:
    """How many of its first operands it only reads."""
    if op.name == "linalg.generic":
        return len(op.operands) - len(op.children[-1].operands)
    if op.name in ("linalg.map", "func.return"):
        return len(op.operands) - (op.name == "linalg.map")
    return int(op.name.startswith(_READS_FIRST_OPERAND))


def _overwrites(generic: Op, index: int) -> bool:
    """Whether it comes to each element of this operand exactly once, and reads none."""
    output = viewed_by(generic.operands[index])
    used = {viewed_by(value) for inner in walk(generic.children) for value in inner.operands}
    loops, indices = maps_of(generic)[index]
    return used.isdisjoint([output, generic.arguments[index]]) and sorted(loops) == sorted(indices)

"""What front ends such as torch-mlir write, and the standard lowering would not take as it is."""

import re
from collections.abc import Iterator

from orchestrator.mlir.text import Op, Value, read, replaced, shaped, walk

_TOSA_ENUM = re.compile(
    r"(\b(?:nan_|rounding_)?mode = )(?:#tosa\.\w+<(\w+)>|([A-Z_]+)\b)(?=\s*[,}])"
)
_UNKNOWN_DIALECT = re.compile(r"Dialect `(\w+)' not found")
_WAYS_OUT = {
    "torch": "Export it with output_type='linalg-on-tensors' or 'tosa'.",
    "tm_tensor": "orch takes its scan, sort and scatter. Export it with output_type='tosa'.",
    "stablehlo": "Lower it with stablehlo-opt --stablehlo-legalize-to-linalg.",
    "onnx": "Give the .onnx file itself to orch model.",
}
_KEEP_VALUES = (
    "arith.index_cast", "arith.extsi", "arith.extui", "arith.trunci", "arith.select",
    "tensor.cast", "tensor.collapse_shape", "tensor.expand_shape", "tensor.extract",
)  # fmt: skip


def with_tosa_enums_quoted(source: str) -> str:
    """Spells TOSA's modes as the strings that they were until LLVM 22. Exporters follow main."""
    if "tosa." not in source:
        return source
    return _TOSA_ENUM.sub(lambda found: f'{found[1]}"{found[2] or found[3]}"', source)


def advice_on_dialect(complaint: str) -> str | None:
    """Says what to do, if mlir-opt complains of a front end's own dialect."""
    found = _UNKNOWN_DIALECT.search(complaint)
    if not found or found[1] not in _WAYS_OUT:
        return None
    return f"No LLVM has the {found[1]} dialect. {_WAYS_OUT[found[1]]}"


def written_globals(ops: list[Op]) -> list[Op]:
    """Returns the `ml_program` globals that have a first value and are stored to, as a seed is."""
    stored = {op.references[0] for op in ops if op.name == "ml_program.global_store"}
    declared = (op for op in ops if op.name == "ml_program.global" and op.symbol in stored)
    return [op for op in declared if op.attributes.get("value", "").startswith("dense")]


def with_globals_reset(normal: str, function: Op, changed: list[Op]) -> str:
    """Makes each call start from these globals' first values, and so give the same answer.

    The lines keep their numbers.
    """
    first, resets = function.children[0].span[0], ""
    for index, each in enumerate(changed):
        kind = each.attributes["type"]
        lines = (
            f"%first{index} = arith.constant {each.attributes['value']}",
            # LLVM 21 bufferizes the store of a constant to one of uninitialised memory.
            f"%copy{index} = bufferization.alloc_tensor() copy(%first{index}) : {kind}",
            f'ml_program.global_store @"{each.symbol}" = %copy{index} : {kind}',
        )
        resets += "".join(f"{line} {each.location} " for line in lines)
    return replaced(normal, {first: resets + normal.split("\n")[first]})


def with_assertions_marked(normal: str, mark: str) -> str:
    """Makes the text of each `cf.assert` a line that starts with `mark` and says where it is."""
    lines, changes = normal.split("\n"), {}
    for op in walk([read(normal)]):
        if op.name == "cf.assert":
            text, number = op.attributes["msg"], op.span[0]
            place = f" at line {op.line}" if op.line else ""
            changes[number] = lines[number].replace(text, f'"{mark}{place}: {text[1:-1]}\\0A"', 1)
    return replaced(normal, changes)


def index_limits(function: Op, has_flat_indices: bool) -> dict[Value, int]:
    """Returns the arguments whose elements index a tensor, as tokens do, each with that size.

    TOSA gathers along one axis, so exporters fold several indices into one, which hides the sizes.
    With `has_flat_indices`, an argument that goes into such an index is taken to pick one of two.
    """
    limits: dict[Value, int] = {}
    indices = [
        (index, int(size))
        for op in walk(function.children)
        if op.name == "tensor.extract"
        for index, size in zip(op.operands[1:], shaped(op.operands[0].kind)[0] or (), strict=False)
        if size.isdigit()
    ]
    for index, size in indices:
        for argument in _origins(index, function):
            limits[argument] = min(size, limits.get(argument, size))
    feeding = _feeding([index for index, _ in indices]) if has_flat_indices else set()
    folded = (a for a in function.arguments if a in feeding and shaped(a.kind)[1] in ("i32", "i64"))
    return dict.fromkeys(folded, 2) | limits


def _feeding(values: list[Value]) -> set[Value]:
    """Returns all that these values are computed from."""
    found, waiting = set(), list(values)
    while waiting:
        if (value := waiting.pop()) not in found:
            found.add(value)
            waiting += value.owner.operands
    return found


def _origins(value: Value, function: Op) -> Iterator[Value]:
    """Yields the function's arguments whose elements reach this value unchanged."""
    op = value.owner
    if value in function.arguments:
        yield value
    elif op.name == "linalg.generic" and value.declaration:
        yield from _origins(op.operands[value.index], function)
    elif op.name == "linalg.generic":
        yield from _origins(op.children[-1].operands[value.index], function)
    elif value.maker in _KEEP_VALUES:
        for operand in op.operands[1:] if op.name == "arith.select" else op.operands[:1]:
            yield from _origins(operand, function)

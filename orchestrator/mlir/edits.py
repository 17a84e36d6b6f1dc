"""The few edits of the normal form for which `mlir-opt` has no pass in every version."""

from collections.abc import Mapping

from orchestrator.mlir.text import Op, entries, items, read, types_of, walk
from orchestrator.schema.kernel import Buffer, Signature


def with_entry(normal: str, function: Op, signature: Signature) -> str:
    """Gives the function a C entry, and forbids bufferization to overwrite its input tensors."""
    attributes = function.attributes | {"llvm.emit_c_interface": "unit"}
    takes = types_of(function)[0]
    own = [entries(each) for each in items(attributes.get("arg_attrs", ""))] or [{} for _ in takes]
    for kind, arg, its in zip(takes, signature.passed, own, strict=False):
        if isinstance(arg, Buffer) and arg.role == "in" and kind.startswith("tensor<"):
            its.setdefault("bufferization.writable", "false")
    if any(own):
        attributes["arg_attrs"] = f"[{', '.join(map(_dictionary, own))}]"
    last = f"}}) {_dictionary(attributes)} : () -> () {function.location}"
    return _replaced(normal, {function.span[0]: '"func.func"() ({', function.span[-1]: last})


def lowerable(normal: str) -> str:
    """Without the transform script, which stays after it ran, and with strided copies as loops."""
    changes: dict[int, str] = {}
    for op in walk(read(normal).children):
        if _is_script(op):
            changes |= dict.fromkeys(op.span, "")
        # Such a copy would call MLIR's run-time library, which no device has.
        elif op.name == "memref.copy" and ("strided<" in op.rest or "affine_map<" in op.rest):
            source, target = map("{} : {}".format, op.operands, op.operand_types)
            changes[op.span[0]] = f"linalg.copy ins({source}) outs({target}) {op.location}"
    return _replaced(normal, changes)


def _is_script(op: Op) -> bool:
    is_module = op.name == "builtin.module"
    return all(map(_is_script, op.children)) if is_module else op.name.startswith("transform.")


def _dictionary(attributes: Mapping[str, str]) -> str:
    return f"{{{', '.join(f'{name} = {value}' for name, value in attributes.items())}}}"


def _replaced(normal: str, lines: Mapping[int, str]) -> str:
    return "\n".join(lines.get(number, line) for number, line in enumerate(normal.split("\n")))

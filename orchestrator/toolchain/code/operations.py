"""The arithmetic and the memory accesses in a stretch of machine code."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.toolchain.code.assembly import Instruction, is_arm
from orchestrator.toolchain.code.simd import Lanes, vector_arithmetic

_KINDS = {
    "mul": r"mul|ml[as]|madd|msub|fn?m(ad|sb)|dot|pdp",
    "div": r"div|sqrt",
    "add": r"add|sub|abd",
    "select": r"max|min",
}
_ARM_BYTES = {"b": 1, "h": 2, "s": 4, "w": 4, "d": 8, "x": 8, "q": 16, "v": 16, "z": 16}
_X86_SCALAR_BYTES = {"ss": 4, "sd": 8, "sh": 2}


@dataclass(frozen=True)
class Operation:
    kind: str
    """`mul` takes in multiply-adds."""
    is_float: bool
    lanes: Lanes


@dataclass(frozen=True)
class Access:
    is_store: bool
    on_stack: bool
    size_bytes: int
    """Known for floating-point and vector registers; otherwise a guess."""
    registers: int = 1


def operations(code: Sequence[Instruction], triple: str) -> list[Operation]:
    """Scalar integer additions are left out: they cannot be told from address arithmetic."""
    vector = {id(instruction): lanes for instruction, lanes in vector_arithmetic(code, triple)}
    found = []
    for instruction in (each for each in code if each.operands):
        name = instruction.mnemonic.partition(".")[0]
        kind = next((kind for kind, words in _KINDS.items() if re.search(words, name)), "other")
        is_float = bool(re.match("f" if is_arm(triple) else r"f|(?!v?p|i).*[ps][sdh]$", name))
        if lanes := vector.get(id(instruction)):
            found.append(Operation(kind, is_float, lanes))
        elif is_float and kind != "other":
            bits = 8 * _register_bytes(instruction, triple)
            found.append(Operation(kind, True, Lanes(1, bits)))
        elif kind == "mul" and _is_narrow(instruction, triple):
            found.append(Operation(kind, False, Lanes(1, 32)))
    return found


def accesses(code: Sequence[Instruction], triple: str, has_frame_pointer: bool) -> list[Access]:
    frame = r"|x29\b|%rbp" if has_frame_pointer else ""
    stack = re.compile(rf"[\[(](?:sp\b|%rsp{frame})")
    found = []
    for instruction in code:
        name, operands = instruction.mnemonic, instruction.operands
        address = next((o for o in operands if o.startswith("[") or "(%" in o or "(," in o), None)
        if address is None or re.match("lea|prf|prefetch|nop", name) or "%rip" in address:
            continue
        if is_arm(triple):
            is_store = name.startswith("st")
            count = len(
                re.findall(
                    r"\b[a-z](?:\d+|zr)\b",
                    " ".join(operands[: operands.index(address)]).split("}")[0],
                )
            )
        else:
            is_store = address == operands[-1] and not re.match(
                r"v?(cmp|test|u?comi)|i?(mul|div)|f(?!i?st)", name
            )
            count = 1
        on_stack = bool(stack.search(address) or re.search("Spill|Reload", instruction.remark))
        found.append(
            Access(is_store, on_stack, count * _register_bytes(instruction, triple), count)
        )
    return found


def _is_narrow(instruction: Instruction, triple: str) -> bool:
    """A 64-bit multiplication in a loop is most often an address."""
    return (
        instruction.operands[0].startswith("w")
        if is_arm(triple)
        else instruction.mnemonic[-1] != "q"
    )


def _register_bytes(instruction: Instruction, triple: str) -> int:
    if is_arm(triple):
        return _ARM_BYTES.get(instruction.operands[0].lstrip("{ ")[0], 8)
    if scalar := _X86_SCALAR_BYTES.get(instruction.mnemonic[-2:]):
        return scalar
    if instruction.mnemonic.startswith("f"):
        return 8 if instruction.mnemonic.endswith("l") else 4
    vector = re.search(r"%([xyz])mm", " ".join(instruction.operands))
    return {"x": 16, "y": 32, "z": 64}[vector[1]] if vector else 8

"""A model's weights, which may be hundreds of megabytes of hexadecimal digits.

From a large file, large constants are taken out, so that no compiler reads or prints them. Each
leaves a `dense_resource` with no data. That becomes a global, and in the end an external symbol.
Other resources become plain `dense` constants: LLVM 17 cannot translate a resource, and the
folders of every version crash or hang on some.
"""

import hashlib
import re
from math import prod
from typing import NamedTuple

from orchestrator.mlir.text import functions_in, read, replaced, walk

LARGE_FILE_BYTES = 2 << 20
LARGE_CONSTANT_BYTES = 4 << 10
ALIGNMENT = 64

_SYMBOL_PREFIX = "orch_weights_"
_NAME = r'[\w$.-]++|"[^"\n]*+"'
_RESOURCE = re.compile(rf'({_NAME})\s*:\s*"0x([^"]*+)"')
_CONSTANT = re.compile(
    rf'dense(?:_resource\s*<\s*({_NAME})|\s*<\s*"0x([^"]*+)")\s*>|//.*|"[^"\n]*+"'
)
_READ_ONLY = re.compile(
    r'(?:arith\.constant|tosa\.const"?[ (]|ml_program\.global (?!.*mutable))[^\n]*$'
    r"|memref\.global .*constant @\S+(?P<type> : memref<[^>]*>) = $"
)
_TYPE = re.compile(r"\s*:\s*(?:tensor|memref)<((?:\d+x)*)(?:b?f|[su]?i)(1|8|16|32|64)>")
# A resource's first four bytes give its alignment.
_HEADER_DIGITS = 8


class WeightsError(Exception):
    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


class Separated(NamedTuple):
    text: str
    """Its lines keep their numbers."""
    data: dict[str, bytes]
    """By symbol."""


def separated(source: str) -> Separated:
    start = source.rfind("{-#")
    has_resources = start >= 0 and "dialect_resources" in source[start : start + 200]
    text, section = (source[:start], source[start:]) if has_resources else (source, "")
    resources = {found[1]: found[2][_HEADER_DIGITS:] for found in _RESOURCE.finditer(section)}
    data: dict[str, bytes] = {}

    def rewritten(found: re.Match[str]) -> str:
        name, digits = found[1], found[2]
        if name is None and digits is None:
            return found[0]
        if name and name not in resources:
            raise WeightsError(
                _line_of(found),
                f"the file has no data for dense_resource<{name}>. Export it again with its "
                "weights, which a limit on large elements or resources leaves out.",
            )
        digits = resources[name] if name else digits
        breaks = "\n" * found[0].count("\n")
        if not _is_set_aside(found, len(digits) // 2, len(source) >= LARGE_FILE_BYTES):
            return f'dense<"0x{digits}">{breaks}'
        content = _bytes_of(digits, found)
        symbol = _SYMBOL_PREFIX + hashlib.sha256(content).hexdigest()
        data[symbol] = content
        return f"dense_resource<{symbol}>{breaks}"

    after = section.partition("#-}")[2]
    return Separated(_CONSTANT.sub(rewritten, text) + after, data)


def has_weights_apart(text: str) -> bool:
    return _SYMBOL_PREFIX in text


def has_other_resources(normal: str) -> bool:
    return bool(re.search(f"dense_resource<(?!{_SYMBOL_PREFIX})", normal))


def with_weights_as_globals(normal: str) -> str:
    """Makes each constant that was set aside a read of a global, which no pass tries to fold."""
    changes, lines = {}, normal.split("\n")
    for function in functions_in(read(normal)).values():
        declarations = ""
        for op in walk(function.children):
            value = op.attributes.get("value") or op.attributes.get("values", "")
            if op.name in ("arith.constant", "tosa.const") and has_weights_apart(value):
                name, tensor = f"weights{op.span[0]}", op.results[0].kind
                memref = tensor.replace("tensor<", "memref<")
                declarations += (
                    f'memref.global "private" constant @orch_{name} : {memref} = '
                    f"{value.partition(' : ')[0]} {op.location} "
                )
                changes[op.span[0]] = (
                    f"%{name} = memref.get_global @orch_{name} : {memref} {op.location} "
                    f'{op.results[0].name} = "bufferization.to_tensor"(%{name}) {{restrict}} '
                    f": ({memref}) -> {tensor} {op.location}"
                )
        changes[function.span[0]] = declarations + lines[function.span[0]]
    return replaced(normal, changes)


def with_external_weights(lowered: str) -> str:
    """Makes the LLVM dialect's globals for what was set aside into uses of its symbols."""
    changes: dict[int, str] = {}
    symbols: dict[str, str] = {}
    for op in walk([read(lowered)]) if has_weights_apart(lowered) else ():
        found = re.match(rf"dense_resource<({_SYMBOL_PREFIX}\w+)>", op.attributes.get("value", ""))
        if op.name == "llvm.mlir.global" and found:
            changes |= dict.fromkeys(op.span, "")
            if found[1] not in symbols.values():
                changes[op.span[0]] = (
                    f"llvm.mlir.global external hidden constant @{found[1]}() "
                    f"{{alignment = {ALIGNMENT} : i64}} : {op.attributes['global_type']}"
                )
            symbols[op.symbol] = found[1]
    if not symbols:
        return lowered
    text = replaced(lowered, changes)
    return re.sub(r"(?<=@)[\w$.-]+", lambda name: symbols.get(name[0], name[0]), text)


def _is_set_aside(constant: re.Match[str], size_bytes: int, is_large_file: bool) -> bool:
    before = constant.string[max(constant.start() - 200, 0) : constant.start()]
    use = _READ_ONLY.search(before.rpartition("\n")[2])
    if not use:
        return False
    kind = _TYPE.match(use["type"]) if use["type"] else _TYPE.match(constant.string, constant.end())
    if not kind:
        return False
    bits = int(kind[2])
    # A resource has a byte for each Boolean, as memory has, where `dense` has a bit.
    is_wanted = constant[1] if bits == 1 else is_large_file and size_bytes >= LARGE_CONSTANT_BYTES
    if not is_wanted:
        return False
    wanted = prod(map(int, kind[1].split("x")[:-1])) * max(bits // 8, 1)
    if size_bytes != wanted:
        raise WeightsError(
            _line_of(constant),
            f"this constant has {size_bytes:,} bytes, and its type takes {wanted:,}. "
            "Export the file again.",
        )
    return True


def _bytes_of(digits: str, constant: re.Match[str]) -> bytes:
    try:
        return bytes.fromhex(digits)
    except ValueError:
        raise WeightsError(
            _line_of(constant), "this constant's data is not hexadecimal. Export the file again."
        ) from None


def _line_of(found: re.Match[str]) -> int:
    return found.string.count("\n", 0, found.start()) + 1

"""Reading LLVM IR, and freeing it from the machine it was made on."""

import re

from orchestrator.errors import BuildError, suggest
from orchestrator.schema.build import Convention
from orchestrator.schema.kernel import Signature

C_INTERFACE = "_mlir_ciface_"

_DEFINITION = re.compile(r'^\s*define\b([^@]*)@(?:"([^"]+)"|([\w.$-]+))\s*\(', re.MULTILINE)
_TARGET_LINE = re.compile(r'^[ \t]*target (?:triple|datalayout)\s*=\s*"[^"]*"', re.MULTILINE)
_TARGET_ATTRIBUTE = re.compile(r'"(?:target-cpu|target-features|tune-cpu)"="[^"]*"')
_UNOPTIMISED = re.compile(r"^(?:attributes|define)\b.* optnone\b.*$", re.MULTILINE)


def portable(ir: str) -> tuple[str, list[str]]:
    """The IR without what would overrule the target or the variant, and a note on each."""
    notes = []
    ir, lines = _TARGET_LINE.subn("", ir)
    # An attribute group may not be empty, so each leaves a harmless attribute in its place.
    ir, attributes = _TARGET_ATTRIBUTE.subn('"retargeted"', ir)
    if lines or attributes:
        notes.append("The source's own target triple, CPU and features gave way to the device's.")
    ir, marked = _UNOPTIMISED.subn(
        lambda m: re.sub(r" (optnone|noinline)\b", ' "optimisable"', m[0]), ir
    )
    if marked:
        notes.append(
            "The source's optnone, which clang -O0 adds, was removed so that opt can work."
        )
    return ir, notes


def convention_of(ir: str, signature: Signature, path: str) -> Convention:
    """How to call the kernel. It fails if the call would not link, or would not fit."""
    defined = {found[2] or found[3]: found for found in _DEFINITION.finditer(ir)}
    function = signature.function
    entry = defined.get(C_INTERFACE + function) or defined.get(function)
    if entry is None:
        names = {name.removeprefix(C_INTERFACE) for name in defined}
        raise BuildError(
            f"{path} defines no function '{function}' that others can call. "
            f"Set `function` in kernel.yaml. {suggest(function, names)}"
        )
    if re.search(r"\b(internal|private)\b", entry[1]):
        raise BuildError(f"{path}: '{function}' is private to its file. Remove `static`.")
    convention: Convention = "memref" if C_INTERFACE + function in defined else "pointer"
    results = sum(buffer.role == "result" for buffer in signature.buffers)
    passed = len(signature.args) - results
    taken = _count_parameters(ir, entry.end())
    # MLIR hands results back through one more pointer, and so does C for a large struct.
    allowed = (
        {passed + bool(results)} if convention == "memref" else {passed, passed + (results > 1)}
    )
    if taken not in allowed:
        raise BuildError(
            f"{path}: '{function}' does not take the {passed} arguments, and return the "
            f"{results} buffers, that kernel.yaml lists. Make `args` match its signature."
        )
    return convention


def _count_parameters(ir: str, start: int) -> int:
    depth, commas = 0, 0
    for token in re.compile(r'"[^"]*"|;.*|[][(){}<>,]').finditer(ir, start):
        if token[0] == ")" and depth == 0:
            return commas + 1 if ir[start : token.start()].strip() else 0
        commas += token[0] == "," and depth == 0
        depth += (token[0] in ("(", "[", "{", "<")) - (token[0] in (")", "]", "}", ">"))
    return 0

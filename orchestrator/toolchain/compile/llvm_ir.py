"""Reading LLVM IR, and freeing it from the machine it was made on."""

import re
from collections.abc import Collection
from functools import lru_cache

from orchestrator.mlir.text import items, split
from orchestrator.schema.base import signless
from orchestrator.schema.build import Convention
from orchestrator.schema.errors import BuildError
from orchestrator.schema.kernel import Buffer, Scalar, Signature

C_INTERFACE = "_mlir_ciface_"
OTHER_MAIN = "orch_kernel_main"

_POINTER = "a pointer"
_TYPES = {
    "ptr": _POINTER, "void": "nothing", "half": "f16", "float": "f32", "double": "f64",
    "i8": "i8", "i16": "i16", "i32": "i32", "i64": "i64", "bfloat": "bf16",
}  # fmt: skip
_DEFINITION = re.compile(r'^\s*define\b([^@]*)@(?:"([^"]+)"|([\w.$-]+))(\(.*)', re.MULTILINE)
_PRIVATE = re.compile(r"\b(internal|private|available_externally)\b")
_TARGET_LINE = re.compile(r'^[ \t]*target (?:triple|datalayout)\s*=\s*"[^"]*"', re.MULTILINE)
_TARGET_ATTRIBUTE = re.compile(r'"(?:target-cpu|target-features|tune-cpu)"="[^"]*"')
_UNOPTIMISED = re.compile(r"^(?:attributes|define)\b.* optnone\b.*$", re.MULTILINE)


def portable(ir: str) -> tuple[str, list[str]]:
    """Returns the IR without what would overrule the target or variant, and a note on each."""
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


def exported(ir: str) -> set[str]:
    """Returns the functions that other objects can call."""
    return {name for name, found in _definitions(ir).items() if not _PRIVATE.search(found[1])}


def defined(ir: str) -> list[str]:
    return list(_definitions(ir))


def has_function(ir: str, function: str) -> bool:
    return bool({function, C_INTERFACE + function} & _definitions(ir).keys())


def with_exported(ir: str, functions: Collection[str | None]) -> str:
    """Exports these functions, but for one that an optimiser has given its own convention."""

    def export(found: re.Match[str]) -> str:
        is_wanted = (found[2] or found[3]) in functions and "fastcc" not in found[1]
        return found[0].replace(found[1], _PRIVATE.sub("", found[1]), 1) if is_wanted else found[0]

    return _DEFINITION.sub(export, ir)


@lru_cache(maxsize=4)  # One build asks about the same text several times.
def _definitions(ir: str) -> dict[str, re.Match[str]]:
    return {found[2] or found[3]: found for found in _DEFINITION.finditer(ir)}


def convention_of(ir: str, signature: Signature, path: str) -> Convention:
    """Returns how to call a function that the IR has, or raises if the call would not fit."""
    own, function = _definitions(ir), signature.function
    entry = own.get(C_INTERFACE + function) or own[function]
    convention: Convention = "memref" if C_INTERFACE + function in own else "pointer"
    passed, results = len(signature.passed), len(signature.results)
    # An LLVM tool printed this line, with the brackets that MLIR has.
    parameters = items(split(entry[4], " ")[0])
    # MLIR hands results back through one more pointer, and so does C for a large struct.
    if convention == "memref":
        allowed = {passed + 1} if results else {passed}
    else:
        allowed = {passed, passed + 1} if results > 1 else {passed}
    if len(parameters) not in allowed:
        raise BuildError(
            f"{path}: '{function}' does not take the {passed} arguments, and return the "
            f"{results} buffers, that kernel.yaml lists. Make `args` match its signature."
        )
    if convention == "pointer":
        _check_types(entry[1], parameters, signature, path)
    return convention


def without_main(ir: str, function: str) -> str:
    """Renames a `main`, as exported models and files with a test have. The harness has its own."""
    is_called = function == "main" and f"@{C_INTERFACE}main(" not in ir
    return ir if is_called else re.sub(r"@main(?![\w.$-])", f"@{OTHER_MAIN}", ir)


def written_by(ir: str) -> int | None:
    """Returns the major version of the clang that wrote this IR, unless it is Apple's."""
    found = re.search(r'!"(?!Apple)[^"]*clang version (\d+)', ir)
    return int(found[1]) if found else None


def _is_number(arg: Buffer | Scalar) -> bool:
    return isinstance(arg, Scalar) and not arg.is_null


def _check_types(head: str, parameters: list[str], signature: Signature, path: str) -> None:
    """Raises if the function's types differ from the manifest's.

    A float read as a double is garbage, and the same garbage in every variant.
    """
    passed = signature.passed
    # A pointer for the results comes first.
    own = parameters[len(parameters) - len(passed) :]
    uses = [
        (f"takes '{arg.name}' as", text, arg.dtype if _is_number(arg) else _POINTER)
        for arg, text in zip(passed, own, strict=True)
    ]
    if len(signature.results) + bool(signature.returns) == 1:
        uses.append(("returns", head.split()[-1], signature.returns or _POINTER))
    for verb, text, listed in uses:
        word = "".join(text.split()[:1])
        actual = _POINTER if word.endswith("*") else _TYPES.get(word)
        if actual and actual != signless(listed):
            raise BuildError(
                f"{path}: '{signature.function}' {verb} {actual}, but kernel.yaml says {listed}. "
                "Make the two agree."
            )

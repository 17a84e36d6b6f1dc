"""Reading LLVM IR, and freeing it from the machine it was made on."""

import re

from orchestrator.mlir.text import items, split
from orchestrator.schema.build import Convention
from orchestrator.schema.errors import BuildError, suggest
from orchestrator.schema.kernel import Scalar, Signature

C_INTERFACE = "_mlir_ciface_"
OTHER_MAIN = "orch_kernel_main"

_POINTER = "a pointer"
_TYPES = {
    "ptr": _POINTER, "void": "nothing", "half": "f16", "float": "f32", "double": "f64",
    "i8": "i8", "i16": "i16", "i32": "i32", "i64": "i64",
}  # fmt: skip
_DEFINITION = re.compile(r'^\s*define\b([^@]*)@(?:"([^"]+)"|([\w.$-]+))(\(.*)', re.MULTILINE)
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
    passed, results = len(signature.passed), len(signature.results)
    # An LLVM tool printed this line, with the brackets that MLIR has.
    parameters = items(split(entry[4], " ")[0])
    # MLIR hands results back through one more pointer, and so does C for a large struct.
    allowed = (
        {passed + bool(results)} if convention == "memref" else {passed, passed + (results > 1)}
    )
    if len(parameters) not in allowed:
        raise BuildError(
            f"{path}: '{function}' does not take the {passed} arguments, and return the "
            f"{results} buffers, that kernel.yaml lists. Make `args` match its signature."
        )
    if convention == "pointer":
        _check_types(entry[1], parameters, signature, path)
    return convention


def without_main(ir: str, function: str) -> str:
    """The harness has the one `main`. Exported models, and files with a test, have another."""
    is_called = function == "main" and f"@{C_INTERFACE}main(" not in ir
    return ir if is_called else re.sub(r"@main(?![\w.$-])", f"@{OTHER_MAIN}", ir)


def written_by(ir: str) -> int | None:
    """The major version of the clang that wrote this IR, if it says. Apple's count differently."""
    found = re.search(r'!"(?!Apple)[^"]*clang version (\d+)', ir)
    return int(found[1]) if found else None


def _check_types(head: str, parameters: list[str], signature: Signature, path: str) -> None:
    """A float read as a double is garbage, and the same garbage in every variant."""
    passed = signature.passed
    # A pointer for the results comes first.
    own = parameters[len(parameters) - len(passed) :]
    uses = [
        (f"takes '{arg.name}' as", text, arg.dtype if isinstance(arg, Scalar) else _POINTER)
        for arg, text in zip(passed, own, strict=True)
    ]
    if len(signature.results) + bool(signature.returns) == 1:
        uses.append(("returns", head.split()[-1], signature.returns or _POINTER))
    for verb, text, listed in uses:
        word = "".join(text.split()[:1])
        actual = _POINTER if word.endswith("*") else _TYPES.get(word)
        if actual and actual != listed.replace("u8", "i8"):
            raise BuildError(
                f"{path}: '{signature.function}' {verb} {actual}, but kernel.yaml says {listed}. "
                "Make the two agree."
            )

"""The few edits to MLIR text for which `mlir-opt` has no pass in every version."""

import re
from collections.abc import Iterator

from orchestrator.schema.kernel import Buffer, Signature

_COMMENT_OR_STRING = re.compile(r'"(?:\\.|[^"\\\n])*"|//[^\n]*')
_STRIDED_COPY = re.compile(
    r"memref\.copy (%\S+), (%\S+) : (?=.*(?:strided<|#map|affine_map))(memref<.*>) to (memref<.*>)"
)
_SCHEDULE = re.compile(
    r"^( +)transform\.(?:named_sequence|sequence|with_pdl_patterns)\b.*\{\n(?:.*\n)*?\1\}.*\n",
    re.MULTILINE,
)
_UNLOWERED = re.compile(
    r"^ +(?:%[^=\n]*= )?((?:affine|arith|bufferization|linalg|math|memref|scf|tensor|tosa|vector)"
    r"\.[\w.]+).*?(?:loc\((#\w+)\))?$",
    re.MULTILINE,
)
_EMPTY_MODULE = re.compile(r"^ +module\b.*\{\n +\}.*\n", re.MULTILINE)


def without_comments(text: str) -> str:
    """Every other character keeps its position."""
    return _COMMENT_OR_STRING.sub(lambda m: m[0] if m[0][0] == '"' else " " * len(m[0]), text)


def with_entry(text: str, signature: Signature) -> str | None:
    """Gives the function a C entry, and forbids bufferization to overwrite its input tensors.

    Lines keep their numbers. None if the text has no such `func.func`.
    """
    code = without_comments(text)
    name = re.escape(signature.function)
    head = re.search(rf'\bfunc\.func\s+(?:\w+\s+)?@(?:{name}|"{name}")\s*\(', code)
    if not head:
        return None
    insertions = []
    passed = [a for a in signature.args if not (isinstance(a, Buffer) and a.role == "result")]
    spans = list(_arguments(code, head.end()))
    for (start, end), arg in zip(spans, passed, strict=False):
        declared = code[start:end]
        is_input = isinstance(arg, Buffer) and arg.role == "in"
        if is_input and re.search(r":\s*tensor<", declared) and ".writable" not in declared:
            insertions.append(_attribute(code, start, end, "bufferization.writable = false"))
    after = spans[-1][1] + 1 if spans else head.end()
    brace = next((at for at, char in _top_level(code, after) if char == "{"), None)
    if brace is None:
        return text
    if not code[after:brace].rstrip().endswith("attributes"):
        insertions.append((brace, "attributes {llvm.emit_c_interface} "))
    elif "llvm.emit_c_interface" not in code[brace : code.find("}", brace)]:
        insertions.append(_attribute(code, brace, brace + 1, "llvm.emit_c_interface"))
    for at, addition in reversed(insertions):
        text = text[:at] + addition + text[at:]
    return text


def with_copies_as_loops(printed: str) -> str:
    """A strided `memref.copy` would call MLIR's run-time library, which no device has."""
    return _STRIDED_COPY.sub(r"linalg.copy ins(\1 : \3) outs(\2 : \4)", printed)


def without_schedule(printed: str) -> str:
    """The transform dialect's script stays in the module after it ran, and cannot be lowered."""
    return _EMPTY_MODULE.sub("", _SCHEDULE.sub("", printed))


def first_unlowered(printed: str) -> tuple[str, str | None] | None:
    """An operation outside the dialects that translate to LLVM IR, and its line in the source."""
    found = _UNLOWERED.search(printed)
    if not found:
        return None
    line = re.search(rf'^{found[2]} = loc\("[^"]*":(\d+):', printed, re.MULTILINE)
    return found[1], line[1] if line else None


def _attribute(code: str, start: int, end: int, attribute: str) -> tuple[int, str]:
    """Where and what to insert, to add to the dictionary in this span or to give it one."""
    for at, char in _top_level(code, start):
        if at >= end:
            break
        if char == "{":
            is_empty = code[at + 1 :].lstrip().startswith("}")
            return at + 1, attribute if is_empty else f"{attribute}, "
    declared = re.sub(r"\bloc\(.*", "", code[start:end], flags=re.DOTALL)
    return start + len(declared.rstrip()), f" {{{attribute}}}"


def _arguments(code: str, start: int) -> Iterator[tuple[int, int]]:
    for at, char in _top_level(code, start):
        if char in ",)":
            yield start, at
            start = at + 1
        if char == ")":
            return


def _top_level(code: str, start: int) -> Iterator[tuple[int, str]]:
    """The commas, opening brackets and unmatched closing ones that lie inside no bracket."""
    depth = 0
    for token in re.compile(r'->|"(?:\\.|[^"\\])*"|[][(){}<>,]').finditer(code, start):
        if len(token[0]) > 1:
            continue
        if depth == 0:
            yield token.start(), token[0]
        depth = max(0, depth + (token[0] in "([{<") - (token[0] in ")]}>"))

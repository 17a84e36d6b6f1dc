"""The files that a manifest names: sources and the reference."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from orchestrator.schema.errors import suggest
from orchestrator.schema.kernel import Source
from orchestrator.workspace.text import read_text
from orchestrator.workspace.words import controller_path
from orchestrator.workspace.yaml.node import Node

MAX_SOURCE_BYTES = 16 << 20


class Parsed(NamedTuple):
    normal: str
    after: Callable[[str, Sequence[str]], str]
    """The normal form of an edited text after these passes, by the LLVM that read the source."""


Normalise = Callable[[Source, Sequence[str]], Parsed]
"""Reads an MLIR source with these plugins, or raises BuildError. That takes a toolchain."""

_LANGUAGES: dict[str, Literal["mlir", "ll", "c"]] = {".mlir": "mlir", ".ll": "ll", ".c": "c"}
_IR_DEFINITION = re.compile(r'\bdefine\b[^@\n]{0,200}\s*@"?([\w$.]+)')


def read_source(node: Node) -> Source:
    """With its `${...}` still open."""
    path = controller_path(node)
    if path.suffix.lower() not in _LANGUAGES:
        raise node.error(f"{path.name} is in no known language. Give an .mlir, .ll or .c file.")
    return Source(language=_LANGUAGES[path.suffix.lower()], path=str(path), text=_read(path, node))


def check_defines(source: Source, function: str, at: Node, names: Sequence[str] = ()) -> None:
    """`names` are an MLIR source's. C is left to the linker: a macro may define the function."""
    names = _IR_DEFINITION.findall(source.text) if source.language == "ll" else names
    if source.language != "c" and function not in names:
        raise at.error(
            f"{Path(source.path).name} has no function '{function}'. Name the one to measure "
            f"with 'function'. {suggest(function, names)}"
        )


def reference_path(node: Node) -> str:
    path = controller_path(node)
    _read(path, node)
    return str(path)


def _read(path: Path, named_by: Node) -> str:
    with named_by.blamed():
        return read_text(path, MAX_SOURCE_BYTES)

"""The files that a manifest names: sources and the reference."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from glob import glob
from pathlib import Path
from typing import NamedTuple, Protocol

from orchestrator.schema.errors import suggest
from orchestrator.schema.kernel import Kernel, Language, Source
from orchestrator.workspace.text import read_text
from orchestrator.workspace.words import controller_path, path_of
from orchestrator.workspace.yaml.node import Node, quote

MAX_SOURCE_BYTES = 16 << 20
MAX_MLIR_BYTES = 512 << 20
"""With its weights, which are set apart."""
MAX_SOURCES = 500


class Parsed(NamedTuple):
    normal: str
    after: Callable[[str, Sequence[str]], str]
    """The normal form of an edited text after these passes, by the LLVM that read the source."""
    settle: Callable[[Kernel], Kernel]
    """Returns the source's kernel with the LLVM that it needs, if the user has named none."""


class Normalise(Protocol):
    def __call__(
        self, source: Source, plugins: Sequence[str], needed: str | None, is_bare: bool = False
    ) -> Parsed:
        """Reads an MLIR source, given its plugins and the LLVM that it needs.

        It raises BuildError if it cannot. A bare file is one that no manifest describes.
        """


_LANGUAGES: dict[str, Language] = {
    ".mlir": "mlir", ".ll": "ll", ".c": "c", ".cc": "c++", ".cpp": "c++", ".cxx": "c++",
    ".s": "asm",
}  # fmt: skip
_IR_DEFINITION = re.compile(r'\bdefine\b[^@\n]{0,200}\s*@"?([\w$.]+)')


def read_sources(node: Node) -> list[Source]:
    """MLIR or LLVM IR first, and assembly last."""
    files = (each for item in node.items for each in matching_files(item))
    sources = list({source.path: source for source in map(read_source, files)}.values())
    if not 0 < len(sources) <= MAX_SOURCES:
        raise node.error(f"this gives {len(sources)} files. Give 1 to {MAX_SOURCES}.")
    sources.sort(key=lambda source: 2 if source.language == "asm" else source.is_c_family)
    if any(source.language in ("mlir", "ll") for source in sources[1:]):
        raise node.error("only one source can be MLIR or LLVM IR. Join them into one file.")
    return sources


def matching_files(node: Node) -> list[Node]:
    """A pattern such as `src/*.c` gives each match. Any other name gives itself."""
    name = path_of(node)
    if not re.search(r"[*?[]", name) or os.path.lexists(controller_path(node)):
        return [node]
    if found := sorted(glob(name, root_dir=node.path.parent, recursive=True)):  # noqa: PTH207
        return [replace(node, value=each) for each in found]
    raise node.error(f"no file matches {quote(name)}. Paths start at the manifest's folder.")


def read_source(node: Node) -> Source:
    """With its `${...}` still open."""
    path = controller_path(node)
    if path.suffix.lower() not in _LANGUAGES:
        raise node.error(
            f"{path.name} is in no known language. Give an .mlir, .ll, .c, .cc, .cpp, .S or .s "
            "file. For a header, give a source that includes it."
        )
    return Source(language=_LANGUAGES[path.suffix.lower()], path=str(path), text=_read(path, node))


def check_defines(source: Source, function: str, at: Node, names: Sequence[str] = ()) -> None:
    """`names` are an MLIR source's. C is left to the linker: a macro may define the function."""
    names = _IR_DEFINITION.findall(source.text) if source.language == "ll" else names
    if source.language in ("mlir", "ll") and function not in names:
        raise at.error(
            f"{Path(source.path).name} has no function '{function}'. Name the one to measure "
            f"with 'function'. {suggest(function, names)}"
        )


def reference_path(node: Node) -> str:
    path = controller_path(node)
    _read(path, node)
    return str(path)


def _read(path: Path, named_by: Node) -> str:
    is_mlir = path.suffix.lower() == ".mlir"
    with named_by.blamed():
        return read_text(path, MAX_MLIR_BYTES if is_mlir else MAX_SOURCE_BYTES)

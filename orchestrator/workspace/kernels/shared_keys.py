"""The keys that `kernel.yaml` and `program.yaml` have in common."""

import os
import re
from collections.abc import Collection, Iterator
from functools import partial
from pathlib import Path

from orchestrator.schema.base import Model
from orchestrator.schema.errors import suggest
from orchestrator.schema.kernel import Flags, Threading, Tolerance
from orchestrator.workspace.features import read_requires
from orchestrator.workspace.kernels.files import file_at, filled
from orchestrator.workspace.params.scope import Scope
from orchestrator.workspace.text import suggest_file
from orchestrator.workspace.words import by_platform, controller_path, text_of, words_of
from orchestrator.workspace.yaml.node import Node, quote
from orchestrator.workspace.yaml.validation import read_keys

# Each is linked wherever the code calls into it.
_SUPPLIED = ("c", "m", "mvec", "pthread", "dl", "rt", "c++", "stdc++", "omp", "gomp")


class SharedKeys(Model):
    params: dict[str, Node] = {}
    macros: tuple[Node, ...] | None = None
    tolerance: Node | None = None
    flags: Node | None = None
    include_dirs: tuple[Node, ...] = ()
    libs: Node | None = None
    requires: Node | None = None
    threads: Threading | None = None
    variants: dict[str, Node] = {}
    llvm: Node | None = None
    space: dict[str, Node] = {}
    where: tuple[Node, ...] = ()

    def flags_in(self, scope: Scope) -> Flags:
        words = partial(words_of, fill=scope.word)
        return Flags(
            **read_keys(self.flags, opt=words, llc=words, clang=words, cflags=words),
            include_dirs=tuple(_folder(filled(node, scope)) for node in self.include_dirs),
            archives=tuple(_archives(self.libs, scope)) if self.libs else (),
            cxx_library=tuple(_cxx_libraries(self.libs, scope)) if self.libs else (),
            requires=read_requires(self.requires),
            threading=self.threads,
            llvm=_version(self.llvm) if self.llvm else None,
        )

    def macros_in(self, scope: Scope, threads: int, but: Collection[str] = ()) -> dict[str, str]:
        """Unless the manifest lists them, every param is one `but` these."""
        macros = scope.macros()
        if self.macros is not None:
            for node in self.macros:
                if (name := text_of(node)) not in (known := [*self.params, *macros]):
                    raise node.error(f"there is no param {quote(name)}. {suggest(name, known)}")
            but = self.params.keys() - set(map(text_of, self.macros))
        own = {"ORCH_THREADS": str(threads)} if self.threads == "own" else {}
        return {name: value for name, value in macros.items() if name not in but} | own

    def tolerance_in(self, scope: Scope) -> Tolerance | None:
        def bound(part: Node) -> float:
            if scope.number(part) < 0:
                raise part.error(f"{scope.show(part)}. Give 0 or more.")
            return float(scope.number(part))

        if (node := self.tolerance) is None:
            return None
        if not isinstance(node.value, dict):
            return Tolerance(rel=bound(node), abs=bound(node))
        return Tolerance(**read_keys(node, rel=bound, abs=bound))


def _version(node: Node) -> str:
    if not re.fullmatch(
        r"\d{1,3}(\.\d{1,3}){0,2}", version := text_of(node).removeprefix(">=").strip()
    ):
        raise node.mismatch("the oldest version that can build it, such as 21")
    return version


def _folder(node: Node) -> str:
    if not os.path.isdir(path := controller_path(node)):
        raise node.error(f"there is no folder {path}. {suggest_file(path)}")
    return str(path)


def _libs(node: Node, scope: Scope) -> Iterator[tuple[str, str, Node]]:
    """Yields each entry of `libs`, after its platform and its name."""
    for platform, listed in by_platform(node).items():
        for item in (filled(item, scope) for item in listed.items):
            yield platform, text_of(item).removeprefix("-l"), item


def _archives(node: Node, scope: Scope) -> Iterator[tuple[str, str]]:
    for platform, name, item in _libs(node, scope):
        if name not in _SUPPLIED:
            yield platform, file_at(_archive(name, item), item).path


def _cxx_libraries(node: Node, scope: Scope) -> Iterator[tuple[str, str]]:
    for platform, name, _ in _libs(node, scope):
        if name in ("c++", "stdc++"):
            yield platform, f"lib{name}"


def _archive(name: str, node: Node) -> Path:
    if name.endswith((".a", ".o")):
        return controller_path(node)
    near = (node.path.parent / folder / f"lib{name}.a" for folder in ("", "lib"))
    if found := next(filter(os.path.isfile, near), None):
        return found
    raise node.error(
        f"{quote(name)} is no archive here, and devices have nothing installed. Give the path of "
        f"a .a file that is built for the device, or one of {', '.join(_SUPPLIED)}."
    )

"""A `program.yaml` or a bare executable, and the program that it gives for each size."""

import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from orchestrator.kinds.program.models import UNITS_NS, Program, Stream, Timing
from orchestrator.kinds.program.trees import build_files, files_under
from orchestrator.schema.base import File, Model, Params
from orchestrator.schema.build import ANY_PLATFORM, ByPlatform
from orchestrator.schema.errors import suggest
from orchestrator.schema.kernel import Source
from orchestrator.system.executables import platform_of
from orchestrator.workspace.kernels.files import file_at, filled, named_file
from orchestrator.workspace.kernels.lookup import Found, name_of
from orchestrator.workspace.kernels.shared_keys import SharedKeys
from orchestrator.workspace.kernels.sources import matching_files, read_sources
from orchestrator.workspace.params.scope import Scope
from orchestrator.workspace.params.space import Space, read_axes
from orchestrator.workspace.params.values import read_params
from orchestrator.workspace.variants import check_needs, read_variants, set_apart
from orchestrator.workspace.words import (
    by_platform,
    check_name,
    controller_path,
    path_of,
    text_of,
    words_of,
)
from orchestrator.workspace.yaml.document import read_document
from orchestrator.workspace.yaml.node import Node, fold, quote
from orchestrator.workspace.yaml.validation import validated

_HOW_MADE = ("source", "build", "prebuilt")
_KINDS: dict[str, Literal["wall", "google-benchmark"]] = {
    "wall": "wall", "googlebenchmark": "google-benchmark",
}  # fmt: skip


class _File(SharedKeys):
    source: Node | None = None
    build: str | None = None
    prebuilt: Node | None = None
    executable: Node | None = None
    argv: Node | None = None
    files: tuple[Node, ...] = ()
    stdin: Node | None = None
    timing: Node | None = None
    expect: dict[Stream, Node] = {}


class _Pattern(Model):
    pattern: str
    unit: Literal["ns", "us", "µs", "ms", "s"]


class Executable:
    """A program with no manifest."""

    is_threaded = True

    def __init__(self, found: Found) -> None:
        at = Node("", found.path, 1)
        self.params: Params = {}
        self.space = Space(at)
        self._program = Program(
            name=check_name(name_of(found.path), at),
            origin=found.origin,
            prebuilt=((platform_of(found.path) or ANY_PLATFORM, str(found.path)),),
            build_files={str(found.path): file_at(found.path, at)},
        )

    def at(self, params: Params, threads: int) -> Program:
        return self._program.model_copy(update={"threads": threads})


class ProgramManifest:
    def __init__(self, found: Found) -> None:
        self._found, self._root = found, read_document(found.path)
        self._file = file = validated(self._root, _File)
        self._variants, self._ways = set_apart(file.variants, *_HOW_MADE, "argv", "params")
        self.params = read_params(file.params)
        self.space = Space(self._root.find("space"), read_axes(file.space, self.params), file.where)
        self.is_threaded = file.threads is not None

    def at(self, params: Params, threads: int) -> Program:
        ways = {name: self._way(params, threads, own) for name, own in self._ways.items()}
        variants = read_variants(self._variants, Scope(params).word)
        program = self._way(params, threads, {})
        program = program.model_copy(update={"ways": ways, "variants": variants})
        check_needs(program, self._variants)
        return program

    def _way(self, params: Params, threads: int, own: dict[str, Node]) -> Program:
        """`own` are the keys in which a variant departs from the program."""
        file, path = self._file, self._found.path
        changed = read_params(validated(own["params"], dict[str, Node])) if "params" in own else {}
        scope = Scope(params | changed)
        how, made = self._how_made(own)
        executable = scope.word(file.executable) if file.executable else None
        command = _command(made, scope) if how == "build" else None
        prebuilt = _prebuilt(made, scope) if how == "prebuilt" else ()
        argv = own.get("argv", file.argv)
        files = dict(each for node in file.files for each in _data_files(filled(node, scope)))
        stdin = dict(_data_files(filled(file.stdin, scope))) if file.stdin else {}
        if file.stdin and len(stdin) != 1:
            raise file.stdin.mismatch("one file")
        # What the program is told as it starts is a variable there, and a macro would break it.
        told = _names_in([argv, made if command else None])
        return Program(
            name=check_name(name_of(path), self._root),
            origin=self._found.origin,
            params=params,
            threads=threads,
            sources=_sources(made, scope) if how == "source" else (),
            build=command,
            build_files=build_files(path, executable, made)
            if command
            else {name: file_at(Path(name), made) for _, name in prebuilt},
            executable=executable,
            prebuilt=prebuilt,
            macros=file.macros_in(scope, threads, but=told),
            flags=file.flags_in(scope),
            argv=_argv(argv, scope) if argv else (),
            files=files | stdin,
            stdin=next(iter(stdin), None),
            timing=self._timing(),
            expect={stream: named_file(node, scope) for stream, node in file.expect.items()},
            tolerance=file.tolerance_in(scope),
        )

    def _how_made(self, own: dict[str, Node]) -> tuple[str, Node]:
        given = {key: own[key] for key in _HOW_MADE if key in own} or {
            key: self._root.find(key) for key in _HOW_MADE if getattr(self._file, key)
        }
        if len(given) != 1:
            raise next(iter(given.values()), self._root).error(
                "give just one of 'source', 'build' and 'prebuilt', to say where the program "
                "comes from."
            )
        return next(iter(given.items()))

    def _timing(self) -> Timing:
        timing = _timing(self._file.timing) if self._file.timing else Timing()
        has_parts = timing.kind == "google-benchmark" or "(?P<name>" in timing.pattern
        if self._found.part and not has_parts:
            raise self._root.find("timing").error(
                f"the program reports one time, so it has no benchmark {quote(self._found.part)}. "
                "Name its folder alone."
            )
        return timing.model_copy(update={"only": self._found.part})


def _timing(node: Node) -> Timing:
    if not isinstance(node.value, dict):
        if kind := _KINDS.get(fold(text_of(node))):
            return Timing(kind=kind)
        hint = suggest(text_of(node), _KINDS.values())
        raise node.error(f"{node.description} is not known. {hint} Or give {{pattern, unit}}.")
    written = validated(node, _Pattern)
    try:
        compiled = re.compile(written.pattern)
    except re.error as error:
        raise node.find("pattern").error(f"this is no regular expression: {error}.") from None
    if "value" not in compiled.groupindex:
        raise node.find("pattern").error(
            "it has no group for the time. Add one, as in 'took (?P<value>[0-9.]+)'."
        )
    return Timing(kind="pattern", pattern=written.pattern, unit_ns=UNITS_NS[written.unit])


def _sources(node: Node, scope: Scope) -> tuple[Source, ...]:
    sources = read_sources(node)
    if sources[0].language == "mlir":
        raise node.error("a program cannot be MLIR. Measure its function with a kernel.yaml.")
    return tuple(map(scope.filled, sources))


def _command(node: Node, scope: Scope) -> str:
    """The shell fills in the params, as it does `$OUT`."""
    command, used = validated(node, str), _names_in([node])
    values = "".join(
        f"{name}={shlex.quote(str(value))}\n"
        for name, value in scope.params.items()
        if name in used
    )
    return values + command


def _names_in(nodes: list[Node | None]) -> set[str]:
    texts = (each.value for node in nodes if node for each, _ in node.walk())
    uses = re.findall(r"\$(\w+|\{[^}]*)", " ".join(t for t in texts if isinstance(t, str)))
    return set(re.findall(r"\w+", " ".join(uses)))


def _argv(node: Node, scope: Scope) -> tuple[str, ...]:
    """As `words_of` reads them, but an argument may be empty."""
    if isinstance(node.value, tuple):
        return tuple("" if item.value == "" else scope.word(item) for item in node.value)
    return words_of(node, scope.word)


def _prebuilt(node: Node, scope: Scope) -> ByPlatform:
    found = []
    for platform, item in by_platform(node).items():
        path = named_file(item, scope).path
        if (actual := platform_of(Path(path))) is None:
            raise item.error(f"{path} is no 64-bit executable, nor a script with #!. Give one.")
        if platform and actual and platform != actual:
            raise item.error(f"{path} is for {actual}. Give one that is built for {platform}.")
        found.append((platform or actual, path))
    return tuple(found)


def _data_files(node: Node) -> Iterator[tuple[str, File]]:
    """Each keeps its path from the manifest's folder or, from outside it, its own name."""
    for each in matching_files(node):
        path, written = controller_path(each), Path(os.path.normpath(path_of(each)))
        is_inside = not written.is_absolute() and written.parts[:1] not in (("..",), ("~",))
        name = written if is_inside else Path(written.name)
        if os.path.isdir(path):
            yield from ((str(name / n), file) for n, file in files_under(path, each).items())
        else:
            yield str(name), file_at(path, each)

"""YAML text to nodes, within limits. No message repeats a line: it could hold a secret."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import yaml

from orchestrator.schema.errors import InputError
from orchestrator.workspace.yaml.node import Node, quote

MAX_DEPTH = 32
MAX_VALUES = 100_000
"""With every alias counted as all that it stands for, as for MAX_CHARACTERS."""
MAX_CHARACTERS = 4 << 20

_LOADER = yaml.CBaseLoader if yaml.__with_libyaml__ else yaml.BaseLoader
_INDENTATION = re.compile(r"^(?:[ \t]|-(?=[ \t]))+", re.MULTILINE)
_LOOKS_LIKE_SPACE = re.compile(r"(?:^|(?<=[:,-]))[ \xa0\u3000]+", re.MULTILINE)
_MARKDOWN_FENCE = re.compile(r"^```(ya?ml)? *$", re.MULTILINE)
_PLAIN_TAGS = {"!"} | {
    f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "seq", "map")
}


def parse_yaml(text: str, path: Path) -> Node:
    text = _MARKDOWN_FENCE.sub("", text)
    text = _LOOKS_LIKE_SPACE.sub(lambda spaces: " " * len(spaces[0]), text)
    if not any("\t" in indentation for indentation in _INDENTATION.findall(text)):
        return _parse(text, path)
    readings = []
    for width in (2, 4, 8):
        with suppress(InputError):
            readings.append(_parse(_expand_tabs(text, width), path))
    if not readings:
        return _parse(_expand_tabs(text, 4), path)
    if any(reading != readings[0] for reading in readings):
        line = text.count("\n", 0, text.index("\t")) + 1
        raise InputError(
            f"{path}:{line}: tabs and spaces are mixed, so the nesting depends on the width of "
            "a tab. Indent with spaces."
        )
    return readings[0]


def _expand_tabs(text: str, width: int) -> str:
    return _INDENTATION.sub(lambda indentation: indentation[0].expandtabs(width), text)


def _parse(text: str, path: Path) -> Node:
    if bad := yaml.reader.Reader.NON_PRINTABLE.search(text):
        line = text.count("\n", 0, bad.start()) + 1
        raise InputError(
            f"{path}:{line}: control character U+{ord(bad[0]):04X} is not allowed. Delete it."
        )
    try:
        return _Composer(yaml.parse(text, _LOADER), path).document()
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text.split("\n"), path) from None


def _syntax_error(error: yaml.MarkedYAMLError, lines: list[str], path: Path) -> InputError:
    last = max(len(lines) - (1 if lines[-1] else 2), 0)
    index = min(error.problem_mark.line if error.problem_mark else 0, last)
    cause = error.problem
    if error.context_mark and error.context_mark.line < index:
        cause = f"{cause} {error.context} that starts on line {error.context_mark.line + 1}"
    if re.search(r"[\[{][^\"']*\$\{", lines[index][:500]):
        fix = 'Inside [...] or {...}, put quotes around a value with ${...}: "${NAME}".'
    elif "depth" in str(cause):
        fix = f"Stay within the limit of {MAX_DEPTH} levels."
    elif "escape" in str(cause) or "hexdecimal" in str(cause):
        fix = "Put a value with backslashes in single quotes."
    else:
        fix = "Check the indentation, brackets and quotes, and that a space follows each colon."
    return InputError(f"{path}:{index + 1}: not valid YAML: {cause}. {fix}")


class _Composer:
    """PyYAML's own composer recurses without limit, and lets a repeated key win silently."""

    def __init__(self, events: Iterator[yaml.Event], path: Path) -> None:
        self._events = events
        self._path = path
        self._anchors: dict[str, Node] = {}
        self._values = 0
        self._characters = 0

    def document(self) -> Node:
        roots = (self._node(e, "", 0) for e in self._events if isinstance(e, yaml.NodeEvent))
        filled = [root for root in roots if not root.is_null]
        if len(filled) > 1:
            raise filled[1].error("a second document starts here. Remove the '---' above it.")
        if not filled:
            raise InputError(f"{self._path}:1: the file is empty. Fill it in, or name another.")
        return filled[0]

    def _node(self, event: yaml.Event, key: str, depth: int) -> Node:
        assert isinstance(event, yaml.NodeEvent) and event.start_mark
        here = Node("", self._path, event.start_mark.line + 1, key)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise here.error("no &anchor above matches this *alias. If it is text, quote it.")
            node = replace(self._anchors[event.anchor], key=key)
            self._count_all(node, depth, here)
            return node
        if (getattr(event, "tag", None) or "!") not in _PLAIN_TAGS:
            raise here.error("YAML tags are not read. If this is text, put it in quotes.")
        if isinstance(event, yaml.ScalarEvent):
            here = replace(here, value=event.value, quoted=bool(event.style))
            if not event.style and event.value.startswith(tuple("\u201c\u201d\u201e\u2018\u2019")):
                raise here.error('these are curly quotes. Use straight ones: "...".')
        self._count(here, depth, here)
        if isinstance(event, yaml.SequenceStartEvent):
            here = replace(here, value=tuple(self._children(key, depth + 1)))
        elif isinstance(event, yaml.MappingStartEvent):
            here = replace(here, value=self._mapping(key, depth + 1))
        if event.anchor:
            self._anchors[event.anchor] = here
        return here

    def _children(self, key: str, depth: int) -> Iterator[Node]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield self._node(event, key, depth)

    def _mapping(self, parent: str, depth: int) -> dict[str, Node]:
        own: dict[str, Node] = {}
        merges = False
        for key in self._children(parent, depth):
            if not isinstance(key.value, str):
                raise key.error(f"a key must be a name, not {key.description}. Put it in quotes.")
            if key.value in own:
                raise key.error(
                    f"{quote(key.value)} is given twice, first on line {own[key.value].line}. "
                    "Remove or rename one."
                )
            merges |= key.value == "<<" and not key.quoted
            label = key.value.partition(":")[0]
            own[key.value] = replace(self._node(next(self._events), label, depth), line=key.line)
        merge = own.pop("<<") if merges else None
        return _merged(merge) | own if merge else own

    def _count(self, node: Node, depth: int, here: Node) -> None:
        self._values += 1
        self._characters += len(node.value) if isinstance(node.value, str) else 0
        if depth > MAX_DEPTH:
            raise here.error(f"nested deeper than the limit of {MAX_DEPTH} levels. Flatten it.")
        if self._values > MAX_VALUES or self._characters > MAX_CHARACTERS:
            raise here.error(
                f"with its aliases expanded, the file passes the limit of {MAX_VALUES:,} values "
                f"or {MAX_CHARACTERS >> 20} MiB. Use fewer aliases, or split it."
            )

    def _count_all(self, node: Node, depth: int, here: Node) -> None:
        self._count(node, depth, here)
        if not isinstance(node.value, str):
            for child in node.value.values() if isinstance(node.value, dict) else node.value:
                self._count_all(child, depth + 1, here)


def _merged(merge: Node) -> dict[str, Node]:
    """What a `<<` key brings in. Of several maps, the first wins."""
    entries: dict[str, Node] = {}
    for source in merge.value if isinstance(merge.value, tuple) else (merge,):
        if not isinstance(source.value, dict):
            raise merge.error(f"only maps can be merged, not {source.description}. Name a map.")
        entries = source.value | entries
    return entries

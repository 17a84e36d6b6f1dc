"""The one reader of YAML files. No message repeats a line: it could hold a secret."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import yaml

from orchestrator.schema.errors import InputError
from orchestrator.workspace.text import read_text
from orchestrator.workspace.yaml.node import Node, quote

MAX_FILE_BYTES = 1 << 20
MAX_DEPTH = 32
MAX_VALUES = 100_000
"""With every alias counted as all that it stands for, as for MAX_CHARACTERS."""
MAX_CHARACTERS = 4 << 20

# Each refuses some valid YAML: libyaml a block scalar that starts with a tab, the other `a:<tab>b`.
_LOADERS = (yaml.CBaseLoader if yaml.__with_libyaml__ else yaml.BaseLoader, yaml.BaseLoader)
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_INDENTATION = re.compile(r"^(?:[ \t]|-(?=[ \t]))+", re.MULTILINE)
_QUOTED = r"""(?<![^\s\[{,])("(?:[^"\\\n]|\\.)*"|'[^'\n]*')"""
_PASTED_SPACES = re.compile(_QUOTED + r"|(?:^|(?<=[:,-]))[ \xa0\u3000]+", re.MULTILINE)
_MARKDOWN_FENCE = re.compile(r"^```(ya?ml)? *$", re.MULTILINE)
_PLAIN_TAGS = {"!"} | {
    f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "seq", "map")
}


def is_yaml_path(word: str) -> bool:
    """As against the name of something bundled."""
    return "/" in word or word.lower().endswith((".yaml", ".yml"))


def read_document(path: Path) -> Node:
    text = read_text(path, MAX_FILE_BYTES)
    if bad := yaml.reader.Reader.NON_PRINTABLE.search(text):
        at = Node("", path, text.count("\n", 0, bad.start()) + 1)
        if _SURROGATE.match(bad[0]):
            raise at.error("this is not UTF-8 text. Save the file as UTF-8.")
        raise at.error(f"control character U+{ord(bad[0]):04X} is not allowed. Delete it.")
    for loader in _LOADERS:
        # PyYAML's own scanner lets these out for an escape such as \UFFFFFFFF.
        with suppress(InputError, ValueError, OverflowError):
            composer = _Composer(text, path, loader)
            root = composer.document()
            if not composer.met_pasted_space:
                return root
    return _repaired(text, path)


def _repaired(text: str, path: Path) -> Node:
    """Text that is no YAML as it stands may have been pasted from a page, or indented with tabs."""
    text = _MARKDOWN_FENCE.sub("", text)
    text = _PASTED_SPACES.sub(lambda found: found[1] or " " * len(found[0]), text)

    def with_tabs_of(width: int) -> Node:
        spaced = _INDENTATION.sub(lambda indentation: indentation[0].expandtabs(width), text)
        return _Composer(spaced, path, _LOADERS[0]).document()

    readings = []
    for width in (2, 4, 8):
        with suppress(InputError):
            readings.append(with_tabs_of(width))
    if any(reading != readings[0] for reading in readings):
        raise Node("", path, text.count("\n", 0, text.index("\t")) + 1).error(
            "tabs and spaces are mixed, so the nesting depends on the width of a tab. "
            "Indent with spaces."
        )
    return readings[0] if readings else with_tabs_of(4)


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

    def __init__(self, text: str, path: Path, loader: type) -> None:
        self._text, self._path, self._events = text, path, yaml.parse(text, loader)
        self._anchors: dict[str, Node] = {}
        self._values = self._characters = 0
        self.met_pasted_space = False
        """Whether a no-break or ideographic space stands where only a plain one would nest."""

    def document(self) -> Node:
        roots = (self._node(e, "", 0) for e in self._events if isinstance(e, yaml.NodeEvent))
        try:
            filled = [root for root in roots if not root.is_null]
        except yaml.MarkedYAMLError as error:
            raise _syntax_error(error, self._text.split("\n"), self._path) from None
        if len(filled) > 1:
            raise filled[1].error("a second document starts here. Remove the '---' above it.")
        if not filled:
            raise InputError(f"{self._path}:1: the file is empty. Fill it in, or name another.")
        return filled[0]

    def _node(self, event: yaml.Event, key: str, depth: int, key_line: int = 0) -> Node:
        assert isinstance(event, yaml.NodeEvent) and event.start_mark and event.end_mark
        here = Node("", self._path, event.start_mark.line + 1, key)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise here.error("no &anchor above matches this *alias. If it is text, quote it.")
            node = replace(self._anchors[event.anchor], key=key)
            self._count(node, depth, here)
            return node
        if (getattr(event, "tag", None) or "!") not in _PLAIN_TAGS:
            raise here.error("YAML tags are not read. If this is text, put it in quotes.")
        if isinstance(event, yaml.ScalarEvent):
            here = replace(here, value=event.value, quoted=bool(event.style))
            if _SURROGATE.search(event.value):
                raise here.error("an escape here is half a character. Write the character itself.")
        if isinstance(event, yaml.ScalarEvent) and not event.style:
            if event.value.startswith(tuple("\u201c\u201d\u201e\u2018\u2019")):
                raise here.error('these are curly quotes. Use straight ones: "...".')
            # Beside its key, a value cannot have been meant as a key or as indentation.
            before = "^" if event.end_mark.line + 1 == key_line else "(^-?|[: ])"
            self.met_pasted_space |= bool(re.search(before + "[\xa0\u3000]", event.value))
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
            value = self._node(next(self._events), key.value.partition(":")[0], depth, key.line)
            own[key.value] = replace(value, line=key.line)
        merge = own.pop("<<") if merges else None
        return _merged(merge) | own if merge else own

    def _count(self, node: Node, depth: int, here: Node) -> None:
        for each, level in node.walk(depth):
            self._values += 1
            self._characters += len(each.value) if isinstance(each.value, str) else 0
            if level > MAX_DEPTH:
                raise here.error(f"nested deeper than the limit of {MAX_DEPTH} levels. Flatten it.")
        if self._values > MAX_VALUES or self._characters > MAX_CHARACTERS:
            raise here.error(
                f"with its aliases expanded, the file passes the limit of {MAX_VALUES:,} values "
                f"or {MAX_CHARACTERS >> 20} MiB. Use fewer aliases, or split it."
            )


def _merged(merge: Node) -> dict[str, Node]:
    """What a `<<` key brings in. Of several maps, the first wins."""
    entries: dict[str, Node] = {}
    for source in merge.value if isinstance(merge.value, tuple) else (merge,):
        if not isinstance(source.value, dict):
            raise merge.error(f"only maps can be merged, not {source.description}. Name a map.")
        entries = source.value | entries
    return entries

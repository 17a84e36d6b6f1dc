"""Nodes to models. Spelling is evened out, pydantic validates, and its errors get their lines."""

import math
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, cast, get_args, get_origin

from pydantic import BaseModel, TypeAdapter, ValidationError

from orchestrator.schema.errors import InputError, suggest
from orchestrator.workspace.yaml.node import Node, fold

T = TypeVar("T")

_WANTED = {
    "bool": "true or false", "int": "a whole number", "float": "a number such as 2.5 or 1e9",
    "finite": "a number such as 2.5 or 1e9", "string": "text", "tuple": "a list", "dict": "a map",
}  # fmt: skip
"""By the first word of pydantic's type of error."""
_SYNONYMS = {
    "devices": "hosts machines boards targets nodes", "host": "hostname address addr ip server",
    "user": "username login", "identity_file": "key keyfile sshkey privatekey identity",
    "known_hosts": "userknownhostsfile", "transport": "connection type", "pin": "core affinity",
    "workdir": "dir directory folder path cwd", "source": "src file", "dtype": "type",
    "function": "entry entrypoint func symbol name", "args": "arguments inputs",
    "shape": "size dims length", "role": "direction intent mode", "work": "flops ops macs",
    "rel": "rtol relative", "abs": "atol absolute", "low": "min", "high": "max",
    "slurm_args": "args partition constraint sbatchargs srunargs", "pool": "members boards hosts",
    "include_dirs": "include includes", "libs": "libraries ldflags", "argv": "args arguments",
}  # fmt: skip
"""What other tools call a key. The nearest spelling would mislead: `name` for `hostname`."""


_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def validated(node: Node, kind: type[T]) -> T:
    try:
        return cast(T, _adapter(kind).validate_python(_plain(node, kind), strict=False))
    except ValidationError as error:
        raise _located(error, node) from None


def read_keys(node: Node | None, **readers: Callable[[Node], Any]) -> dict[str, Any]:
    """The keys that have a value, each through its reader."""
    entries = known_entries(node, readers) if node else {}
    return {key: readers[key](child) for key, child in entries.items() if not child.is_null}


def known_entries(node: Node, known: Iterable[str]) -> dict[str, Node]:
    """A map's entries under their proper spelling. A key `x-...` only holds anchors."""
    names = {fold(name): name for name in known}
    if not (isinstance(node.value, dict) or node.is_null):
        raise node.mismatch(f"'key: value' pairs, with keys among {', '.join(names.values())}")
    entries: dict[str, Node] = {}
    for key, child in node.entries.items():
        if (name := names.get(fold(key))) in entries:
            first = entries[name].line
            raise child.error(f"this key is given twice, first on line {first}. Remove one.")
        if name:
            entries[name] = child
        elif ":" in key:
            raise child.error("no space follows the colon. Add one.")
        elif not key.lower().startswith("x-"):
            meant = (n for n in names.values() if fold(key) in _SYNONYMS.get(n, "").split())
            raise child.error(f"no such key. {suggest(next(meant, key), names.values())}")
    return entries


def read_number(text: str) -> int | float:
    """An int if written as one. A leading zero does not mean octal, as it did in YAML 1.1."""
    text = text.strip().replace("\u2212", "-")
    if re.fullmatch(r"[-+]?0[xX][0-9a-fA-F_]{1,32}", text):
        return int(text, 16)
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return int(text) if re.fullmatch(r"[-+]?[\d_]+", text) else number


def _plain(node: Node, annotation: Any) -> object:
    """As the annotation would spell it. What cannot fit stays a node, for pydantic to refuse."""
    kinds = _kinds(annotation)
    if Node in kinds:
        return node
    if node.is_null and NoneType in kinds:
        return None
    if model := next((k for k in kinds if isinstance(k, type) and issubclass(k, BaseModel)), None):
        fields = model.model_fields
        return {
            name: _plain(child, fields[name].annotation)
            for name, child in known_entries(node, fields).items()
            if fields[name].is_required() or not child.is_null
        }
    if tuple in kinds and not isinstance(node.value, dict):
        return [_plain(item, kinds[tuple][0]) for item in node.items]
    if dict in kinds and (isinstance(node.value, dict) or node.is_null):
        keys, values = kinds[dict]
        entries = node.entries if keys is str else known_entries(node, get_args(keys))
        return {key: _plain(child, values) for key, child in entries.items()}
    if not isinstance(node.value, str) or not (node.value or node.quoted):
        return node
    with suppress(ValueError):
        if float in kinds or int in kinds:
            return read_number(node.value)
    choices = {fold(choice): choice for choice in kinds.get(Literal, ())}
    return choices.get(fold(node.value), node.value.strip() if bool in kinds else node.value)


def _kinds(annotation: Any) -> dict[Any, tuple[Any, ...]]:
    """Each member of a union, with its arguments."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        return {kind: rest for member in arguments for kind, rest in _kinds(member).items()}
    return _kinds(arguments[0]) if origin is Annotated else {origin or annotation: arguments}


def _located(error: ValidationError, root: Node) -> InputError:
    first = error.errors()[0]
    node = root.find(*first["loc"])
    if first["type"] == "missing":
        return root.find(*first["loc"][:-1]).error(f"'{first['loc'][-1]}' is missing. Add it.")
    if first["type"] == "literal_error":
        choices = re.findall(r"'(.*?)'", first["msg"])
        if not (node.value and isinstance(node.value, str)):
            return node.mismatch(", or ".join(choices))
        return node.error(f"{node.description} is not known. {suggest(node.value, choices)}")
    # A union gives an error for each of its members.
    types = [each["type"] for each in error.errors() if root.find(*each["loc"]) is node]
    if wanted := dict.fromkeys(filter(None, (_WANTED.get(t.split("_")[0]) for t in types))):
        return node.mismatch(", or ".join(wanted))
    cause = first["msg"].removeprefix("Value error, ").replace("Input should", "it must")
    return node.error(f"{node.description} is not allowed: {cause.rstrip('.')}.")

"""Nodes to strict models, led by the models' own type annotations."""

from collections.abc import Iterable
from contextlib import suppress
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError

from orchestrator.schema.errors import InputError, suggest
from orchestrator.workspace.yaml.node import Node, fold, quote
from orchestrator.workspace.yaml.scalars import READERS, read_number

M = TypeVar("M", bound=BaseModel)


def to_model(node: Node, model: type[M]) -> M:
    model.model_rebuild()
    fields = {field.alias or name: field for name, field in model.model_fields.items()}
    values = {
        name: _convert(child, fields[name].annotation)
        for name, child in known_entries(node, fields).items()
        if fields[name].is_required() or not child.is_null
    }
    try:
        return model.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        if first["type"] == "missing":
            raise node.error(f"'{first['loc'][-1]}' is missing. Add it.") from None
        cause = first["msg"].removeprefix("Value error, ").replace("Input should", "it must")
        at = node.find(*first["loc"])
        raise at.error(f"{at.description} is not allowed: {cause.rstrip('.')}.") from None


def known_entries(node: Node, known: Iterable[str]) -> dict[str, Node]:
    """A map's entries under their proper spelling. A key `x-...` only holds anchors."""
    if node.is_null:
        return {}
    names = {fold(name): name for name in known}
    if not isinstance(node.value, dict):
        raise _mismatch(node, f"'key: value' pairs, with keys among {', '.join(names.values())}")
    entries: dict[str, Node] = {}
    for key, child in node.value.items():
        name = key if key in names.values() else names.get(fold(key))
        if name in entries:
            first = entries[name].line
            raise child.error(f"this key is given twice, first on line {first}. Remove one.")
        if name:
            entries[name] = child
        elif ":" in key:
            raise child.error("no space follows the colon. Add one.")
        elif not key.lower().startswith("x-"):
            raise child.error(f"no such key. {suggest(key, names.values())}")
    return entries


def _convert(node: Node, annotation: Any) -> object:
    kinds = _alternatives(annotation)
    if Node in kinds:
        return node
    if node.is_null and NoneType in kinds:
        return None
    if isinstance(node.value, str):
        with suppress(ValueError):
            return _scalar(node.value, node.quoted, kinds)
    errors = []
    for kind in _containers(node, kinds):
        try:
            return _container(node, kind)
        except InputError as error:
            errors.append(error)
    raise errors[0] if errors else _refusal(node, kinds)


def _alternatives(annotation: Any) -> list[Any]:
    origin = get_origin(annotation)
    if origin is Annotated:
        return _alternatives(get_args(annotation)[0])
    if origin in (Union, UnionType):
        return [kind for member in get_args(annotation) for kind in _alternatives(member)]
    return [annotation]


def _scalar(text: str, quoted: bool, kinds: list[Any]) -> object:
    for choice in _choices(kinds):
        if fold(str(choice)) == fold(text):
            return choice
    if str in kinds and quoted:
        return text
    if int in kinds and float in kinds:
        with suppress(ValueError):
            return read_number(text)
    for kind, (read, _) in READERS.items():
        if kind in kinds and text:
            with suppress(ValueError):
                return read(text)
    raise ValueError(text)


def _choices(kinds: list[Any]) -> list[Any]:
    return [choice for kind in kinds if get_origin(kind) is Literal for choice in get_args(kind)]


def _is_list(kind: Any) -> bool:
    return get_origin(kind) in (tuple, list)


def _is_map(kind: Any) -> bool:
    return get_origin(kind) is dict or (isinstance(kind, type) and issubclass(kind, BaseModel))


def _containers(node: Node, kinds: list[Any]) -> list[Any]:
    """The kinds that could hold this node. A lone scalar can stand for a list of one."""
    if isinstance(node.value, dict):
        return [kind for kind in kinds if _is_map(kind)]
    return [kind for kind in kinds if _is_list(kind) or (node.is_null and _is_map(kind))]


def _container(node: Node, kind: Any) -> object:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is None:
        return to_model(node, kind)
    if origin is dict:
        return _dict(node, *arguments)
    items = node.value if isinstance(node.value, tuple) else () if node.is_null else (node,)
    if origin is list or arguments[-1] is Ellipsis:
        return origin(_convert(item, arguments[0]) for item in items)
    if len(items) != len(arguments):
        raise node.error(f"this list has {len(items)} values. Give {len(arguments)}.")
    return tuple(map(_convert, items, arguments))


def _dict(node: Node, key_type: Any, value_type: Any) -> dict[object, object]:
    entries: dict[object, object] = {}
    for text, child in node.value.items() if isinstance(node.value, dict) else ():
        key = _convert(Node(text, node.path, child.line, node.key, quoted=True), key_type)
        if key in entries:
            raise child.error("this key is given twice. Remove one.")
        entries[key] = _convert(child, value_type)
    return entries


def _refusal(node: Node, kinds: list[Any]) -> InputError:
    choices = [str(choice) for choice in _choices(kinds)]
    others = [kind for kind in kinds if kind is not NoneType and get_origin(kind) is not Literal]
    if choices and not others and isinstance(node.value, str):
        return node.error(f"{quote(node.value)} is not known. {suggest(node.value, choices)}")
    names = [
        READERS[kind][1] if kind in READERS else "a list" if _is_list(kind) else "a map"
        for kind in others
        if not (kind is int and float in others)
    ]
    return _mismatch(node, ", or ".join(dict.fromkeys([*choices, *names])))


def _mismatch(node: Node, expected: str) -> InputError:
    return node.error(f"found {node.description}. Give {expected}.")

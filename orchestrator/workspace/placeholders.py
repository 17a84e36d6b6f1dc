"""`${...}`: a variable in an inventory, arithmetic in a kernel. What it gives is only ever text."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from orchestrator.workspace.yaml.node import Node

_PLACEHOLDER = re.compile(r"\$\$\{|\$\{([^}\n]*)(\}?)")
_VARIABLE = re.compile(r"([A-Za-z_][A-Za-z0-9_]*)(?::-([^{]*))?")


@dataclass
class UnsetVariableError(Exception):
    variable: str
    node: Node


def fill(text: str, at: Node, value_of: Callable[[str], str]) -> str:
    def filling(found: re.Match[str]) -> str:
        if found[0] == "$${":
            return "${"
        if not found[2]:
            raise at.error("this ${ has no closing }. Close it, or write $${ for a plain ${.")
        return value_of(found[1])

    return _PLACEHOLDER.sub(filling, text)


def expand(node: Node, protect: Callable[[str], str] = str) -> Node:
    """`protect` is applied to each variable's value, as `shlex.quote` is to keep it one word."""

    def value_of(inside: str) -> str:
        if not (parts := _VARIABLE.fullmatch(inside)):
            raise node.error(
                "write a variable as ${NAME} or ${NAME:-default}, or a plain ${ as $${."
            )
        if value := os.environ.get(parts[1], "").strip():
            return protect(value)
        if parts[2] is None:
            raise UnsetVariableError(parts[1], node)
        return parts[2]

    if isinstance(node.value, tuple):
        return replace(node, value=tuple(map(expand, node.value)))
    if isinstance(node.value, dict):
        return replace(node, value={key: expand(each) for key, each in node.value.items()})
    if "${" not in node.value:
        return node
    text = fill(node.value, node, value_of)
    return replace(node, value=text, quoted=bool(text))


def variables_in(root: Node) -> list[str]:
    texts = [node.value for node, _ in root.walk() if isinstance(node.value, str)]
    insides = [inside for text in texts for inside, _ in _PLACEHOLDER.findall(text)]
    return list(dict.fromkeys(parts[1] for parts in map(_VARIABLE.fullmatch, insides) if parts))

"""`${VAR}` in an inventory. A variable's value is text: it is never read as YAML or expanded."""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from orchestrator.workspace.words import text_of
from orchestrator.workspace.yaml.node import Node

_REFERENCE = re.compile(r"\$\$\{|\$\{(?:([A-Za-z_][A-Za-z0-9_]*)(?::-([^{}]*))?\})?")


class UnsetVariableError(Exception):
    def __init__(self, variable: str, node: Node) -> None:
        self.variable = variable
        self.node = node


def expand(node: Node, protect: Callable[[str], str] = str) -> Node:
    """`protect` is applied to each variable's value, as `shlex.quote` is to keep it one word."""

    def value_of(reference: re.Match[str]) -> str:
        variable, default = reference.groups()
        if reference[0] == "$${":
            return "${"
        if not variable:
            raise node.error(
                "write a variable as ${NAME} or ${NAME:-default}, or a plain ${ as $${."
            )
        if value := os.environ.get(variable, "").strip():
            return protect(value)
        if default is None:
            raise UnsetVariableError(variable, node)
        return default

    if isinstance(node.value, tuple):
        return replace(node, value=tuple(map(expand, node.value)))
    if isinstance(node.value, dict) or "${" not in node.value:
        return node
    text = _REFERENCE.sub(value_of, node.value)
    return replace(node, value=text, quoted=bool(text))


def controller_path(node: Node) -> Path:
    """An absolute path from one that may start at `~` or at the file that holds it."""
    try:
        return (node.path.absolute().parent / Path(text_of(node)).expanduser()).resolve()
    except (RuntimeError, OSError) as error:
        cause = str(error).rstrip(".")
        raise node.error(f"this path leads nowhere: {cause}. Give the full path.") from None

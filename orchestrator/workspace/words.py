"""Names, paths and command-line words, as users give them."""

import re
import shlex
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from orchestrator.schema.build import ANY_PLATFORM, PLATFORMS
from orchestrator.workspace.yaml.node import Node, quote
from orchestrator.workspace.yaml.validation import known_entries

MAX_NAME_LENGTH = 100


def text_of(node: Node) -> str:
    if not isinstance(node.value, str) or not node.value.strip():
        raise node.mismatch("one value")
    if re.search(r"[\x00-\x1f\x7f-\x9f]", node.value.strip()):
        raise node.error("this holds a line break or control character. Keep it to one line.")
    return node.value.strip()


def path_of(node: Node) -> str:
    """No shell reads it, so `$HOME` becomes `~`, which orch reads on either machine."""
    return re.sub(r"^\$HOME(?=/|$)", "~", text_of(node))


def controller_path(node: Node) -> Path:
    """An absolute path from one that may start at `~` or at the file that holds it."""
    try:
        return (node.path.absolute().parent / Path(path_of(node)).expanduser()).resolve()
    except (RuntimeError, OSError) as error:
        cause = str(error).rstrip(".")
        raise node.error(f"this path leads nowhere: {cause}. Give the full path.") from None


def written_path(node: Node) -> Path:
    """As `controller_path`, but a link keeps its own name, by which a program may go."""
    name = Path(path_of(node))
    return controller_path(replace(node, value=str(name.parent))) / name.name


def words_of(node: Node | None, fill: Callable[[Node], str] = text_of) -> tuple[str, ...]:
    """A list's items are words as they are, unless a param leaves one empty.

    One string is split as a shell would split it.
    """
    if node is None or not isinstance(node.value, str) or node.is_null:
        return tuple(filter(None, map(fill, node.items if node else ())))
    try:
        return tuple(shlex.split(fill(node)))
    except ValueError as error:
        raise node.error(f"{str(error).lower()}. Mend it, or give a list of words.") from None


def by_platform(node: Node) -> dict[str, Node]:
    """A map from platforms, or one value for all."""
    if not isinstance(node.value, dict):
        return {ANY_PLATFORM: node}
    return {key: each for key, each in known_entries(node, PLATFORMS).items() if not each.is_null}


def check_name(name: str, at: Node) -> str:
    """Any text that fits in a table's cell can name a device or a variant."""
    if not (name.strip() and name.isprintable() and len(name) <= MAX_NAME_LENGTH):
        raise at.error(
            f"{quote(name)} cannot be a name. Use 1 to {MAX_NAME_LENGTH} printable characters."
        )
    return name


def check_identifier(name: str, at: Node, fix: str = "Rename it.") -> str:
    if not (name.isascii() and name.isidentifier()):
        raise at.error(
            f"{quote(name)} is not a C identifier (letters, digits and _, no digit first). {fix}"
        )
    return name

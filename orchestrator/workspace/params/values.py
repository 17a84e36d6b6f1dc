"""A param's value: a number, or a word."""

import keyword
import re

from orchestrator.schema.base import Params, Value
from orchestrator.schema.errors import InputError
from orchestrator.workspace.params.scope import Scope
from orchestrator.workspace.words import MAX_NAME_LENGTH, check_identifier, text_of
from orchestrator.workspace.yaml.node import Node

# What starts otherwise, as `1O24` does, is taken for a mistyped number unless it is quoted.
_WORD = re.compile(r"[-+]*[^\W\d]")


def read_params(entries: dict[str, Node]) -> Params:
    return {name: _param(name, node) for name, node in entries.items()}


def read_value(node: Node) -> Value:
    if node.quoted and node.value == "":
        return ""
    try:
        number = Scope().number(node)
    except InputError:
        if "${" in (word := text_of(node)) or not (node.quoted or _WORD.match(word)):
            raise
        if not is_word(word):
            raise node.mismatch(f"a word of up to {MAX_NAME_LENGTH} printable characters") from None
        return word
    return int(number) if number == int(number) and "." not in text_of(node) else number


def is_word(text: str) -> bool:
    return text.isprintable() and len(text) <= MAX_NAME_LENGTH


def fits(value: Value, default: Value) -> bool:
    """A param that is a number stays one."""
    return isinstance(default, str) or not isinstance(value, str)


def conformed(value: Value, default: Value) -> Value:
    """A param that is a float stays one: `2` is no f32 constant to MLIR."""
    return float(value) if isinstance(default, float) else value


def _param(name: str, node: Node) -> Value:
    if keyword.iskeyword(check_identifier(name, node)):
        raise node.error("expressions cannot use this word as a name. Rename it.")
    if isinstance(node.value, tuple):
        raise node.mismatch(f"one number or word, and sweep with --param {name}=1,2")
    return read_value(node)

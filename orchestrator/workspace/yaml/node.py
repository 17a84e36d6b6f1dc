"""A piece of a YAML file that remembers where it stood."""

import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from pydantic_core import CoreSchema, core_schema

from orchestrator.schema.errors import InputError

_LONGEST_QUOTE = 60


@dataclass(frozen=True)
class Node:
    """Scalars stay text until a model says what they are, so `no` and `01` can be names.

    A model's field of this type gets the node as it is, to be read later.
    """

    value: "str | tuple[Node, ...] | dict[str, Node]"
    path: Path = field(compare=False)
    line: int = field(compare=False)
    key: str = ""
    """The nearest key above it, for messages."""
    quoted: bool = False

    @property
    def is_null(self) -> bool:
        return not self.quoted and self.value in ("", "~", "null", "Null", "NULL")

    @property
    def items(self) -> "tuple[Node, ...]":
        """One value can stand for a list of one."""
        if isinstance(self.value, tuple):
            return self.value
        return () if self.is_null else (self,)

    @property
    def entries(self) -> "dict[str, Node]":
        return self.value if isinstance(self.value, dict) else {}

    @property
    def description(self) -> str:
        if isinstance(self.value, str):
            return quote(self.value) if self.value else "nothing"
        return "a list" if isinstance(self.value, tuple) else "a map"

    def error(self, message: str) -> InputError:
        subject = f"{self.key[:_LONGEST_QUOTE]}: " if self.key and self.key.isprintable() else ""
        return InputError(f"{self.path}:{self.line}: {subject}{message}")

    def mismatch(self, wanted: str) -> InputError:
        return self.error(f"found {self.description}. Give {wanted}.")

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Gives an error in another file the line that led to it."""
        try:
            yield
        except InputError as error:
            raise self.error(str(error)) from None

    def walk(self, depth: int = 0) -> "Iterator[tuple[Node, int]]":
        yield self, depth
        for child in self.value if isinstance(self.value, tuple) else self.entries.values():
            yield from child.walk(depth + 1)

    def find(self, *steps: str | int) -> "Node":
        """The node at these keys and indices, or the last one on the way that exists."""
        node = self
        for step in steps:
            if isinstance(node.value, dict):
                folded = {fold(key): child for key, child in node.value.items()}
                node = node.value.get(str(step)) or folded.get(fold(str(step)), node)
            elif isinstance(node.value, tuple) and isinstance(step, int):
                node = node.value[step] if step < len(node.value) else node
        return node

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> CoreSchema:
        return core_schema.is_instance_schema(cls)


def fold(word: str) -> str:
    """One spelling for `identity_file`, `Identity-File`, `IdentityFile` and full-width letters."""
    return "".join(c for c in unicodedata.normalize("NFKC", word).casefold() if c not in "_- ")


def quote(text: str) -> str:
    return repr(text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "...")

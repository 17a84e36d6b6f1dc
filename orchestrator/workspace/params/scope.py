"""The names in force for one size and dtype of a kernel, and the values written with them."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import starmap
from pathlib import Path

from orchestrator.schema.base import (
    C_TYPES,
    DTYPE_BYTES,
    DType,
    Params,
    Value,
    signless,
    with_params,
)
from orchestrator.schema.errors import suggest
from orchestrator.schema.kernel import Source
from orchestrator.workspace.params.expressions import evaluate, holds
from orchestrator.workspace.placeholders import fill
from orchestrator.workspace.words import text_of
from orchestrator.workspace.yaml.node import Node, quote
from orchestrator.workspace.yaml.validation import read_number

_INLINE_ASSEMBLY_OPERAND = re.compile(r"\d+(:\w+)?|:\w+")
_C_TOKENS = re.compile(r"[A-Za-z_]\w*( \w+)*|[-+]?\.?\d([eEpP][-+]|[\w.])*", re.ASCII)
_DTYPE_NAMES: dict[str, DType] = {dtype: dtype for dtype in DTYPE_BYTES}
_DTYPE_SYNONYMS: dict[str, DType] = {
    "half": "f16", "float": "f32", "double": "f64", "fp16": "f16", "fp32": "f32", "fp64": "f64",
    "float16": "f16", "float32": "f32", "float64": "f64", "int8": "i8", "uint8": "u8",
    "int16": "i16", "int32": "i32", "int64": "i64", "uint16": "u16", "uint32": "u32",
    "uint64": "u64", "bfloat16": "bf16",
}  # fmt: skip


@dataclass(frozen=True)
class Scope:
    params: Params = field(default_factory=dict)
    bound: dict[str, str] = field(default_factory=dict)
    """`T`, and the other names that the manifest's `dtypes` gives for this dtype."""

    def number(self, node: Node) -> int | float:
        text = self.word(node)
        with suppress(ValueError):
            text = repr(read_number(text))
        return evaluate(text, self._names, node)

    def holds(self, node: Node) -> bool:
        return holds(self.word(node), {**self.bound, **self._names}, node)

    def whole_number(self, node: Node, least: int) -> int:
        number = self.number(node)
        if number != int(number) or number < least:
            raise node.error(f"{self.show(node)}. Give a whole number, {least} or more.")
        return int(number)

    def show(self, node: Node) -> str:
        """A value for a message, with the params that led to it."""
        used = {name: self.params[name] for name in self.params if name in str(node.value)}
        if not used:
            return f"found {node.description}"
        return with_params(f"{node.description} is {self.number(node)} with", used)

    def dtype(self, node: Node) -> DType:
        name = self.word(node)
        name = self.bound.get(name, name)
        if dtype := (_DTYPE_NAMES | _DTYPE_SYNONYMS).get(name.lower()):
            return dtype
        known = [*DTYPE_BYTES, *(key for key in self.bound if self.bound[key] in DTYPE_BYTES)]
        raise node.error(f"{quote(name)} is not a supported dtype. {suggest(name, known)}")

    def word(self, node: Node) -> str:
        return fill(text_of(node), node, lambda inside: self._value_of(inside, node))

    def filled(self, source: Source) -> Source:
        def fill_line(number: int, line: str) -> str:
            def value_of(inside: str) -> str:
                if "asm" in line and _INLINE_ASSEMBLY_OPERAND.fullmatch(inside):
                    return "${" + inside + "}"
                value = self._value_of(inside, at)
                return signless(value) if value in DTYPE_BYTES else value

            at = Node(line, path, number)
            return fill(line, at, value_of)

        if source.has_macros:
            return source
        path, lines = Path(source.path), enumerate(source.text.split("\n"), start=1)
        return source.model_copy(update={"text": "\n".join(starmap(fill_line, lines))})

    def macros(self) -> dict[str, str]:
        macros = {name: _literal(value) for name, value in self.params.items()}
        for name, value in self.bound.items():
            if value in _DTYPE_NAMES:
                macros[name] = C_TYPES[_DTYPE_NAMES[value]]
            elif _C_TOKENS.fullmatch(value):
                macros[name] = value
        return macros | ({f"DTYPE_{self.bound['T'].upper()}": "1"} if self.bound else {})

    def _value_of(self, inside: str, at: Node) -> str:
        inside = inside.strip()
        if isinstance(word := self.bound.get(inside, self.params.get(inside)), str):
            return word
        return _literal(evaluate(inside, self._names, at))

    @cached_property
    def _names(self) -> Params:
        numbers = dict(self.params)
        for name, value in self.bound.items():
            with suppress(ValueError):
                numbers[name] = read_number(value)
        return numbers


def _literal(value: Value) -> str:
    """MLIR and LLVM read `1.0e-05`, but not `1e-05`."""
    return value if isinstance(value, str) else re.sub(r"^(-?\d+)e", r"\1.0e", repr(value))

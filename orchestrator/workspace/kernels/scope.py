"""The names in force for one size and dtype of a kernel, and the values written with them."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import starmap
from pathlib import Path

from orchestrator.schema.base import C_TYPES, DTYPE_BYTES, DType, Params, with_params
from orchestrator.schema.errors import suggest
from orchestrator.schema.kernel import Source
from orchestrator.workspace.kernels.arithmetic import evaluate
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
    "int16": "i16", "int32": "i32", "int64": "i64",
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
        return self._evaluate(text, node)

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
                # The integers of MLIR's arithmetic and of LLVM have no sign.
                return "i8" if value == "u8" else value

            at = Node(line, path, number)
            return fill(line, at, value_of)

        if source.language == "c":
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
        return self.bound[inside] if inside in self.bound else _literal(self._evaluate(inside, at))

    def _evaluate(self, text: str, at: Node) -> int | float:
        numbers = dict(self.params)
        for name, value in self.bound.items():
            with suppress(ValueError):
                numbers[name] = read_number(value)
        return evaluate(text, numbers, at)


def _literal(number: int | float) -> str:
    """MLIR and LLVM read `1.0e-05`, but not `1e-05`."""
    return re.sub(r"^(-?\d+)e", r"\1.0e", repr(number))

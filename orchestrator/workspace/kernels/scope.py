"""The names in force for one size and dtype of a kernel, and the values written with them."""

import re
from contextlib import suppress
from dataclasses import dataclass, field, replace

from orchestrator.schema.base import C_TYPES, DTYPE_BYTES, DType, Params, with_params
from orchestrator.schema.errors import suggest
from orchestrator.workspace.kernels.arithmetic import ExpressionError, evaluate
from orchestrator.workspace.words import text_of
from orchestrator.workspace.yaml.node import Node, quote
from orchestrator.workspace.yaml.scalars import read_number

_PLACEHOLDER = re.compile(r"\$\$\{|\$\{([^}\n]*)(\}?)")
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
        return _PLACEHOLDER.sub(lambda found: self._filling(found, node), text_of(node))

    def fill_source(self, source: Node) -> str:
        text = str(source.value)

        def fill_line(line: str, number: int) -> str:
            def filling(found: re.Match[str]) -> str:
                if "asm" in line and _INLINE_ASSEMBLY_OPERAND.fullmatch(found[1] or ""):
                    return found[0]
                value = self._filling(found, replace(source, line=number))
                # The integers of MLIR's arithmetic and of LLVM have no sign.
                return "i8" if value == "u8" else value

            return _PLACEHOLDER.sub(filling, line)

        return "\n".join(fill_line(line, n) for n, line in enumerate(text.split("\n"), start=1))

    def macros(self) -> dict[str, str]:
        macros = {name: _literal(value) for name, value in self.params.items()}
        for name, value in self.bound.items():
            if value in _DTYPE_NAMES:
                macros[name] = C_TYPES[_DTYPE_NAMES[value]]
            elif _C_TOKENS.fullmatch(value):
                macros[name] = value
        return macros | ({f"DTYPE_{self.bound['T'].upper()}": "1"} if self.bound else {})

    def _filling(self, found: re.Match[str], at: Node) -> str:
        if found[0] == "$${":
            return "${"
        if not found[2]:
            raise at.error("this ${ has no closing }. Close it, or write $${ for a plain ${.")
        inside = found[1].strip()
        return self.bound[inside] if inside in self.bound else _literal(self._evaluate(inside, at))

    def _evaluate(self, text: str, at: Node) -> int | float:
        numbers = dict(self.params)
        for name, value in self.bound.items():
            with suppress(ValueError):
                numbers[name] = read_number(value)
        try:
            return evaluate(text, numbers)
        except ExpressionError as error:
            raise at.error(str(error)) from None


def _literal(number: int | float) -> str:
    """MLIR and LLVM read `1.0e-05`, but not `1e-05`."""
    return re.sub(r"^(-?\d+)e", r"\1.0e", repr(number))

"""MLIR as operations, read from the one form that `mlir-opt` prints when given `NORMAL_FORM`.

It has a line for each alias, and for each operation but those with regions:

    %0:2 = "dialect.op"(%a, %b)[^successor] <{properties}> ({
    ^block(%x: type loc(...)):
      ...
    }) {attributes} : (operand types) -> (result types) loc(...)
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

NORMAL_FORM = ("--mlir-print-op-generic", "--mlir-print-debuginfo")
_STRING = r'"(?:[^"\\\n]++|\\.)*+"'

_ALIAS = re.compile(r"^([#!][\w$.-]+) = (?:loc\((.*)\)|(.*))$", re.MULTILINE)
_HEAD = re.compile(r'(?:(%\w+)(?::(\d+))? = )?"([^"]+)"\(([^)]*)\)(?:\[[^]]*\])?(.*)')
# The arrow and the comparisons of affine sets come first, so that they are no brackets.
_TOKEN = re.compile(rf"{_STRING}|->|[<>]=|[][(){{}}<>, ]")
_LOCATION_TOKEN = re.compile(rf"//.*|{_STRING}|([=[(<,]\s*)?(?<![\w$.%@#!^])(loc)\s*\(|[()]")
_SYMBOL = re.compile(rf"@({_STRING}|[\w$.-]+)|{_STRING}")
_DEPTH = dict.fromkeys("([{<", 1) | dict.fromkeys(")]}>", -1)


@dataclass(eq=False)
class Value:
    """One object for all its uses: a name may come again in another region."""

    name: str
    owner: "Op"
    index: int = 0
    declaration: str = ""
    """The type and location of a block's argument. A result has none."""

    @property
    def kind(self) -> str:
        if self.declaration:
            return split(self.declaration, " ")[0]
        return self.owner.result_types[self.index] if self.owner.name else ""

    @property
    def maker(self) -> str:
        """The name of the operation whose result it is."""
        return "" if self.declaration else self.owner.name


@dataclass(eq=False)
class Op:
    name: str
    operands: list[Value]
    rest: str
    """All that follows the operands, but for the regions."""
    span: range
    """Its lines in the normal form, from 0."""
    results: list[Value] = field(default_factory=list)
    arguments: list[Value] = field(default_factory=list)
    """Those of its first block."""
    children: list["Op"] = field(default_factory=list)

    @cached_property
    def attributes(self) -> dict[str, str]:
        """With its properties: versions differ in which is which."""
        dictionaries = self._words[: self._words.index(":")]
        return {k: v for each in dictionaries for k, v in entries(each.strip("<>")).items()}

    @cached_property
    def result_types(self) -> list[str]:
        return _listed(self._words[self._words.index(":") + 3])

    @property
    def symbol(self) -> str:
        """The name that it defines."""
        return self.attributes.get("sym_name", "").strip('"')

    @property
    def references(self) -> list[str]:
        """The symbols that it names."""
        names = _SYMBOL.findall(self.rest) if "@" in self.rest else []
        return [name.strip('"') for name in names if name]

    def numbers(self, attribute: str) -> list[int | None]:
        """Those of an array. None stands where an operand gives the number."""
        listed = re.findall(r"(?<!\w)-?\d+", self.attributes.get(attribute, ""))
        return [None if int(number) == -(2**63) else int(number) for number in listed]

    def segment(self, index: int) -> list[Value]:
        """One of its groups of operands."""
        sizes = self.numbers("operandSegmentSizes") or self.numbers("operand_segment_sizes")
        return self.operands[sum(filter(None, sizes[:index])) :][: sizes[index]]

    @property
    def location(self) -> str:
        return self._words[-1]

    @property
    def line(self) -> int:
        """In the user's file, or 0 if a pass lost it."""
        return _place(self.location)[0]

    @cached_property
    def _words(self) -> list[str]:
        return split(self.rest, " ")


def without_locations(source: str) -> str:
    """So that mlir-opt locates all in this file, not in the one that it was exported from."""
    kept, depth, start = [], 0, 0
    for token in _LOCATION_TOKEN.finditer(source):
        if depth:
            depth += (token[0] == "(" or bool(token[2])) - (token[0] == ")")
            if not depth:
                kept.append(re.sub(r"\S", " ", source[start : token.end()]))
                start = token.end()
        elif token[2] and not token[1]:
            kept.append(source[start : token.start()])
            depth, start = 1, token.start()
    return "".join(kept) + source[start:]


@lru_cache(maxsize=16)
def read(normal: str) -> Op:
    """The outermost module, with aliases written out. It is shared, so do not change it."""
    aliases: dict[str, str] = {}

    def expanded(text: str) -> str:
        return re.sub(rf"{_STRING}|[#!][\w$.-]+", lambda name: aliases.get(name[0], name[0]), text)

    for name, location, other in _ALIAS.findall(normal):
        aliases[name] = expanded(location or other)
    around = [Op("", [], "", range(0))]
    values: dict[str, Value] = {}
    for number, line in enumerate(map(str.strip, expanded(normal).split("\n"))):
        parent = around[-1]
        if head := _HEAD.match(line):
            result, count, name, used, rest = head.groups()
            if name.endswith(".func"):
                values.clear()
            # A block may use a value that a later one defines.
            operands = [values.get(each) or Value(each, around[0]) for each in split(used)]
            op = Op(name, operands, rest.removesuffix("({"), range(number, number + 1))
            names = [f"{result}#{i}" for i in range(int(count))] if count else [result]
            op.results = [Value(each, op, i) for i, each in enumerate(names) if each]
            values |= {value.name: value for value in op.results}
            parent.children.append(op)
            if line.endswith("({"):
                around.append(op)
        elif block := re.match(r"\^\w+(\(.*\)):", line):
            declared = enumerate(each.split(": ", 1) for each in items(block[1]))
            arguments = [Value(name, parent, i, rest) for i, (name, rest) in declared]
            values |= {value.name: value for value in arguments}
            if not parent.children:
                parent.arguments = arguments
        elif line.startswith("})"):
            parent.rest += line.removeprefix("})")
            parent.span = range(parent.span.start, number + 1)
            around.pop()
    return around[0].children[0]


def replaced(normal: str, lines: Mapping[int, str]) -> str:
    return "\n".join(lines.get(number, line) for number, line in enumerate(normal.split("\n")))


def walk(ops: Iterable[Op]) -> Iterator[Op]:
    """Each operation, then those inside it."""
    for op in ops:
        yield op
        yield from walk(op.children)


def functions_in(module: Op) -> dict[str, Op]:
    """Of any dialect, by name."""
    functions = (op for op in walk([module]) if op.name.endswith(".func"))
    return {op.symbol: op for op in functions}


def types_of(function: Op) -> tuple[list[str], list[str]]:
    """What a `func.func` takes, and what it gives."""
    takes, _, gives = split(function.attributes["function_type"], " ")
    return items(takes), _listed(gives)


def argument_attributes(function: Op) -> list[dict[str, str]]:
    written = items(function.attributes.get("arg_attrs", ""))
    return [entries(each) for each in written] or [{} for _ in types_of(function)[0]]


def names_as_written(function: Op, source: str) -> Iterator[str]:
    """Of its arguments, which mlir-opt renames. Its columns count bytes."""
    lines = without_locations(source).encode(errors="surrogateescape").split(b"\n")
    for line, column in (_place(argument.declaration) for argument in function.arguments):
        name = re.match(rb"%[\w$.-]+", lines[line - 1][column - 1 :])
        yield name[0].decode() if name else ""


def shaped(kind: str) -> tuple[list[str] | None, str, list[str]]:
    """Its sizes if it is a tensor or a memref, its element, and its layout, space or encoding."""
    if not (found := re.fullmatch(r"(?:tensor|memref)<((?:(?:\d+|[?*])x)*)(.*)>", kind)):
        return None, kind, []
    element, *extras = split(found[2])
    return found[1].split("x")[:-1], element, extras


def affine_map(text: str) -> tuple[list[str], list[str]]:
    """Its dimensions, then its symbols; and its expressions."""
    names, _, expressions = split(text.removeprefix("affine_map<")[:-1], " ")
    return re.findall(r"\w+", names), items(expressions)


def entries(dictionary: str) -> dict[str, str]:
    pairs = (entry.partition(" = ") for entry in items(dictionary))
    return {name: value or "unit" for name, _, value in pairs}


def items(bracketed: str) -> list[str]:
    return split(bracketed[1:-1])


def split(text: str, separator: str = ",") -> list[str]:
    """At the commas, or the spaces, outside any bracket."""
    parts, depth, start = [], 0, 0
    for token in _TOKEN.finditer(text):
        depth += _DEPTH.get(token[0], 0)
        if token[0] == separator and depth == 0:
            parts.append(text[start : token.start()])
            start = token.end()
    return [part.strip() for part in (*parts, text[start:]) if part.strip()]


def _listed(types: str) -> list[str]:
    return items(types) if types.startswith("(") else [types]


def _place(location: str) -> tuple[int, int]:
    found = re.search(r'":(\d+):(\d+)', location)
    return (int(found[1]), int(found[2])) if found else (0, 0)

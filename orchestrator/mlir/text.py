"""Just enough of MLIR's syntax to find functions and the types of their arguments."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\\n]|\\.)*"|//.*')
# The arrow and the comparisons of affine sets come first, so that they are no brackets.
_TOKEN = re.compile(r'"(?:[^"\\\n]|\\.)*"|->|[<>]=|[()\[\]{}<>,]')
_HEADER = re.compile(r'\bfunc\.func\s+(?:(\w+)\s+)?@("[^"\n]*"|[\w$.]+)\s*(?=\()')
_ALIAS = re.compile(r"^[ \t]*([!#][\w$.]+)\s*=\s*([!#\w$.]*)", re.MULTILINE)
_LONGEST_ALIAS = 500
_OPENERS, _CLOSERS = tuple("([{<"), tuple(")]}>")


@dataclass(frozen=True)
class Function:
    name: str
    line: int
    is_public: bool
    arguments: tuple[tuple[str, str], ...]
    """Each one's name, with its `%`, and its type."""
    results: tuple[str, ...]
    body: str


def functions_in(source: str) -> Iterator[Function]:
    """Those with a body, with aliases written out. ValueError if a bracket is left open."""
    text = _STRING_OR_COMMENT.sub(lambda found: "" if found[0][0] == "/" else found[0], source)
    aliases: dict[str, str] = {}

    def expanded(part: str) -> str:
        return re.sub(r"[!#][\w$.]+", lambda name: aliases.get(name[0], name[0]), part)

    position = 0
    while alias := _ALIAS.search(text, position):
        position = alias.end()
        if text.startswith(_OPENERS, position):
            _, position = bracketed(text, position)
        if len(value := expanded(text[alias.start(2) : position])) <= _LONGEST_ALIAS:
            aliases[alias[1]] = value

    position = 0
    while header := _HEADER.search(text, position):
        arguments, position = bracketed(text, header.end())
        results, position = _results(text, position)
        if attributes := re.compile(r"\s*attributes\s*(?=\{)").match(text, position):
            _, position = bracketed(text, attributes.end())
        if opening := re.compile(r"\s*(?=\{)").match(text, position):
            body, position = bracketed(text, opening.end())
            named = [argument.partition(":") for argument in split(arguments)]
            yield Function(
                name=header[2].strip('"'),
                line=text.count("\n", 0, header.start()) + 1,
                is_public=header[1] in (None, "public"),
                arguments=tuple((name.strip(), _type(expanded(rest))) for name, _, rest in named),
                results=tuple(_type(expanded(result)) for result in results),
                body=expanded(body),
            )


def bracketed(text: str, start: int) -> tuple[str, int]:
    """What the bracket at `start` encloses, and where it ends."""
    depth = 0
    for token in _TOKEN.finditer(text, start):
        depth += (token[0] in _OPENERS) - (token[0] in _CLOSERS)
        if depth == 0:
            return text[start + 1 : token.start()], token.end()
    raise ValueError(text.count("\n", 0, start) + 1)


def split(text: str) -> list[str]:
    """At the commas outside any bracket."""
    parts, depth, start = [], 0, 0
    for token in _TOKEN.finditer(text):
        depth += (token[0] in _OPENERS) - (token[0] in _CLOSERS)
        if token[0] == "," and depth == 0:
            parts.append(text[start : token.start()])
            start = token.end()
    return [part.strip() for part in (*parts, text[start:]) if part.strip()]


def _results(text: str, position: int) -> tuple[list[str], int]:
    arrow = re.compile(r"\s*->\s*([!\w$.]*)").match(text, position)
    if arrow is None:
        return [], position
    if not text.startswith(("(", "<"), arrow.end()):
        return [arrow[1]], arrow.end()
    inside, end = bracketed(text, arrow.end())
    return [f"{arrow[1]}<{inside}>"] if arrow[1] else split(inside), end


def _type(text: str) -> str:
    """Without the attributes and the location that may follow it."""
    return re.split(r"\{|\bloc\(", text)[0].strip()

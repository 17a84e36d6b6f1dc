"""Has make use our tools, whatever the Makefiles name, and keeps the flags that they add to one.

A variable on make's command line outranks a Makefile's `CC = gcc`, but would lose the rest of
`CC = gcc -std=c99` or `AR = ar rc`.
"""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from orchestrator.kinds.program.build.environment import TOOL_NAMES, Folders, write_script

_MAKEFILE = re.compile(r"(GNU)?[Mm]ake(file|defs|rules|conf)?([.-](?!in$|am$).*)?|.*\.ma?ke?")
_ASSIGNMENT = re.compile(rf"\s*(?:export\s+)?({'|'.join(TOOL_NAMES)})\s*(\+|:*)=([^#]*)")
_WRAPPER = re.compile(r"(.*/)?(s?ccache|distcc)|\$[({]CCACHE[)}]")
_WORD = re.compile(r"(?:\$[({].*?[)}]|\S)+")


class _Assignment(NamedTuple):
    variable: str
    wrappers: list[str]
    tool: str | None
    """None for `+=`."""
    flags: str
    is_certain: bool
    """Whether it is in make's own folder, and under no condition."""


def prepare_make(folders: Folders, cwd: Path, arguments: Sequence[str]) -> str:
    """Returns the variables for one call of make, as MAKEFLAGS has them."""
    for before, word in pairwise(arguments):
        if before == "-C" or word.startswith(("-C", "--directory=")):
            cwd /= re.sub("^(-C|--directory=)", "", word)
    assignments = list(_assignments(folders.work, cwd.resolve()))
    overrides = []
    for variable, ours in TOOL_NAMES.items():
        own = [each for each in assignments if each.variable == variable]
        flags = {each.flags for each in own}
        is_plain = len(flags) == 1 and all(each.tool for each in own)
        if not any(flags):
            overrides.append(f"{variable}={ours}")
        elif is_plain and any(each.is_certain for each in own):
            overrides.append(f"{variable}={ours} {flags.pop()}")
        else:
            # Only make can tell which flags hold, so ours takes the other tool's name.
            for each in own:
                _stand_in_for(each, folders.tools, ours)
    return " ".join(re.sub(r"[\s\\]", r"\\\g<0>", each).replace("$", "$$") for each in overrides)


def _stand_in_for(assignment: _Assignment, tools: Path, ours: str) -> None:
    stand_ins = dict.fromkeys(assignment.wrappers, "env")
    if assignment.tool:
        stand_ins[assignment.tool] = str(tools / ours)
    for written, program in stand_ins.items():
        name = re.sub(r"\$[({].*?[)}]", "", written)
        if re.fullmatch(r"\w[\w.+-]*", name):
            write_script(tools / name, [program])


def _assignments(tree: Path, cwd: Path) -> Iterator[_Assignment]:
    for parent, _, names in os.walk(tree):
        for path in (Path(parent, name) for name in names if _MAKEFILE.fullmatch(name)):
            with suppress(OSError):
                yield from _assignments_in(path.read_text(errors="replace"), path.parent == cwd)


def _assignments_in(text: str, is_read_first: bool) -> Iterator[_Assignment]:
    depth = 0
    for line in text.replace("\\\n", " ").splitlines():
        depth += bool(re.match(r"\s*if(n?eq|n?def)\b", line)) - bool(re.match(r"\s*endif\b", line))
        if not (found := _ASSIGNMENT.match(line)):
            continue
        words = _WORD.findall(found[3])
        wrappers = [word for word in words[:1] if _WRAPPER.fullmatch(word)]
        rest = words[len(wrappers) :]
        tool = rest.pop(0) if rest and found[2] != "+" else None
        yield _Assignment(found[1], wrappers, tool, " ".join(rest), is_read_first and not depth)

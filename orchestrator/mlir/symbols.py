"""Which function of a file is the kernel, and what else of the file it needs."""

import re
from collections.abc import Callable, Iterable, Iterator

from orchestrator.mlir.text import Op, functions_in, shaped, types_of, walk

RUNTIME_FUNCTION = r"memrefCopy|(?:_mlir_ciface_)?(?:print[A-Z]\w*|rtclock)"
"""Those of MLIR's run-time library."""


def unused_by(function: str, module: Op) -> list[Op]:
    """The functions and globals that it never reaches. None, if there is no such function."""
    members = list(_members(module))
    symbols = [op for op in members if op.name.endswith((".func", ".global"))]
    entries = [op for op in symbols if op.symbol in (function, f"_mlir_ciface_{function}")]
    needed = _reached([*entries, *(op for op in members if op not in symbols)], module)
    return [op for op in symbols if op not in needed] if entries else []


def kernels_in(module: Op, preferred: str) -> list[Op]:
    """The likeliest functions to measure. A test's driver and its helpers come last."""
    defined = [op for op in functions_in(module).values() if op.name == "func.func" and op.children]
    reach = {op: _reached([op], module) - {op} for op in defined}
    printing = {op for op in defined if any(map(_prints, walk([op, *reach[op]])))}
    drivers = {op for op in defined if not op.arguments and (op in printing or _gives_no_data(op))}
    tested = {op for tester in drivers | printing for op in reach[tester]}
    choices = [op for op in defined if is_public(op) or op in tested]
    preferences: list[Callable[[Op], bool]] = [
        lambda op: op not in drivers,
        lambda op: op.symbol == preferred,
        lambda op: op not in printing,
        lambda op: not any(op in reach[other] for other in choices),
        lambda op: op not in tested or any(shaped(a.kind)[0] is not None for a in op.arguments),
    ]
    for preference in preferences:
        choices = list(filter(preference, choices)) or choices
    return choices


def is_public(function: Op) -> bool:
    return function.attributes.get("sym_visibility") in (None, '"public"')


def _members(module: Op) -> Iterator[Op]:
    for op in module.children:
        yield from _members(op) if op.name == "builtin.module" else [op]


def _reached(roots: Iterable[Op], module: Op) -> set[Op]:
    members = list(_members(module))
    reached, waiting = set(), set(roots)
    while waiting:
        reached |= waiting
        names = {name for op in walk(waiting) for name in op.references}
        waiting = {op for op in members if op.symbol in names} - reached
    return reached


def _prints(op: Op) -> bool:
    is_declared = op.name.endswith(".func") and not op.children
    is_library = is_declared and re.fullmatch(f"{RUNTIME_FUNCTION}|printf|puts", op.symbol)
    return op.name == "vector.print" or bool(is_library)


def _gives_no_data(function: Op) -> bool:
    gives = types_of(function)[1]
    return not gives or (function.symbol == "main" and gives == ["i32"])

"""Fails on the uses of a library's private names that ruff's SLF001 and PLC2701 let through.

These are a private name in an import or in a string that is looked up, and one that a class
inherits from a library and then reads, sets or overrides.

    ruff check --show-files | python .ci/private_names.py
"""

import ast
import inspect
import pkgutil
import re
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

LOOK_UPS = {
    "getattr", "setattr", "hasattr", "delattr", "__getattribute__", "__setattr__", "attrgetter",
    "methodcaller", "import_module", "__import__", "patch", "object",
}  # fmt: skip

Finding = tuple[int, str]


def is_private(dotted: str) -> bool:
    return any(re.fullmatch(r"_\w*[^\W_]_?", part) for part in dotted.split("."))


class Module:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = ".".join(path.with_suffix("").parts).removesuffix(".__init__")
        self.nodes = list(ast.walk(ast.parse(path.read_bytes(), path)))
        self.classes = [node for node in self.nodes if isinstance(node, ast.ClassDef)]
        self.imports: list[Finding] = []
        self.bound = {node.name: f"{self.name}.{node.name}" for node in self.classes}
        """What each name stands for, in full."""
        for node in self.nodes:
            if isinstance(node, ast.Import | ast.ImportFrom):
                self._bind(node)

    def _bind(self, node: ast.Import | ast.ImportFrom) -> None:
        origin = []
        if isinstance(node, ast.ImportFrom):
            origin = [*(self.path.parts[: -node.level]), *filter(None, [node.module])]
        for alias in node.names:
            full = ".".join([*origin, alias.name])
            self.imports.append((node.lineno, full))
            if origin or alias.asname:
                self.bound[alias.asname or alias.name] = full
            else:
                self.bound[full.partition(".")[0]] = full.partition(".")[0]

    def resolve(self, node: ast.expr) -> str:
        """Empty for what is neither imported nor a class."""
        first, dot, rest = ast.unparse(node).partition("[")[0].partition(".")
        return self.bound[first] + dot + rest if first in self.bound else ""


class Project:
    def __init__(self, paths: list[Path]) -> None:
        self.modules = [Module(path) for path in paths]
        self._packages = {path.parts[0].removesuffix(".py") for path in paths}
        self._parents: dict[str, list[str]] = {}
        """The bases of each class, and the origin of each imported name."""
        for module in self.modules:
            for name, origin in module.bound.items():
                self._parents[f"{module.name}.{name}"] = [origin]
            for node in module.classes:
                self._parents[f"{module.name}.{node.name}"] = [*map(module.resolve, node.bases)]

    def findings(self, module: Module) -> Iterator[Finding]:
        for line, name in module.imports:
            if is_private(name) and not self._is_ours(name):
                yield line, name
        for node in module.nodes:
            owner, keys = _look_up(node)
            for key in keys:
                is_name = isinstance(key, ast.Constant) and is_private(str(key.value))
                if is_name and not any(map(self._is_ours, (module.resolve(owner), key.value))):
                    yield key.lineno, key.value
        for node in module.classes:
            bases = {base for each in node.bases for base in self._foreign(module.resolve(each))}
            for line, name in _private_members(node):
                yield from ((line, f"{b}.{name}") for b in bases if name in _members_of(b))

    def _is_ours(self, dotted: str) -> bool:
        return dotted.partition(".")[0] in self._packages

    def _foreign(self, name: str) -> Iterator[str]:
        """The libraries' classes that this one is, or derives from."""
        if name and not self._is_ours(name):
            yield name
        for parent in self._parents.get(name, []):
            if parent != name:
                yield from self._foreign(parent)


def _look_up(node: ast.AST) -> tuple[ast.expr | None, list[ast.expr]]:
    """The object that is searched by name, and what may be the names."""
    match node:
        case ast.Call(ast.Name(name) | ast.Attribute(attr=name), [first, *rest]) if (
            name in LOOK_UPS
        ):
            return first, [first, *rest[:1]]
        case ast.Subscript(table, key) | ast.Call(ast.Attribute(table), [key, *_]):
            match table:
                case ast.Call(ast.Name("vars"), [owner]) | ast.Attribute(owner, "__dict__"):
                    return owner, [key]
    return None, []


def _private_members(owner: ast.ClassDef) -> Iterator[Finding]:
    named = [(n.lineno, n.attr) for n in ast.walk(owner) if isinstance(n, ast.Attribute)]
    for node in owner.body:
        match node:
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.AnnAssign(ast.Name(name)):
                named.append((node.lineno, name))
            case ast.Assign(targets):
                named += [(node.lineno, ast.unparse(target)) for target in targets]
    return ((line, name) for line, name in named if is_private(name))


@cache
def _members_of(name: str) -> set[str]:
    """Those of the class and its bases, and those that their methods give an instance."""
    members = set()
    for base in getattr(pkgutil.resolve_name(name), "__mro__", ()):
        members.update(vars(base))
        try:
            members.update(re.findall(r"\bself\.(_\w+)", inspect.getsource(base)))
        except (OSError, TypeError):
            continue  # It is written in C.
    return members


def main() -> int:
    paths = [Path(line).resolve().relative_to(Path.cwd()) for line in sys.stdin.read().splitlines()]
    project = Project([path for path in paths if path.suffix == ".py"])
    if not project.modules:
        sys.exit("No Python file was named on standard input.")
    found = {(m.path, *finding) for m in project.modules for finding in project.findings(m)}
    for path, line, name in sorted(found):
        print(f"{path}:{line}: {name} is private to its library. Use a public name.")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())

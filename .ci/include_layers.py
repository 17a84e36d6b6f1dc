"""Fails on a C `#include` that reaches into a higher layer of the package, or a layer beside.

import-linter checks the same of Python. The layers are those of its contract in pyproject.toml.

    python .ci/include_layers.py
"""

import re
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path

SUFFIXES = (".c", ".h", ".cc", ".S")
INCLUDE = re.compile(r'\s*#\s*include\s*"([^"]+)"')


def read_layers(pyproject: Path) -> tuple[Path, dict[str, int]]:
    """Returns the package's folder, and the depth of each folder in it. The top layer's is 0."""
    linter = tomllib.loads(pyproject.read_text())["tool"]["importlinter"]
    (contract,) = (each for each in linter["contracts"] if each["type"] == "layers")
    depths = {
        name.strip(): depth
        for depth, layer in enumerate(contract["layers"])
        for name in layer.split("|")
    }
    return Path(linter["root_package"]), depths


def forbidden_includes(source: Path, package: Path, depths: dict[str, int]) -> Iterator[str]:
    """Yields a message for each include that leads neither within its own folder nor down."""
    own = source.relative_to(package).parts[0]
    for number, line in enumerate(source.read_text().splitlines(), start=1):
        if not (include := INCLUDE.match(line)):
            continue
        header = (source.parent / include[1]).resolve()
        if not header.is_relative_to(package.resolve()):
            yield f"{source}:{number}: {include[1]} is outside the package"
            continue
        other = header.relative_to(package.resolve()).parts[0]
        is_below = own in depths and other in depths and depths[other] > depths[own]
        if other != own and not is_below:
            yield f"{source}:{number}: {own} includes from {other}, which is not a lower layer"


def main() -> int:
    package, depths = read_layers(Path("pyproject.toml"))
    sources = sorted(path for path in package.rglob("*") if path.suffix in SUFFIXES)
    findings = [each for path in sources for each in forbidden_includes(path, package, depths)]
    for finding in findings:
        print(finding)
    return 1 if findings else 0


if __name__ == "__main__":
    sys.exit(main())

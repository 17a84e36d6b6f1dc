"""Lists the files in a program's folders."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from orchestrator.schema.base import File
from orchestrator.system.files import SEARCHES, TUNED_FILE
from orchestrator.workspace.kernels.files import file_at
from orchestrator.workspace.yaml.node import Node

MAX_FILES = 20_000

# With what an earlier build for the controller left, make would find nothing to do.
_LEFT_BY_A_BUILD = re.compile(r".*\.(o|obj|gch|pch|pyc)|CMakeCache\.txt|CMakeFiles")
_NOT_SOURCES = (".git", ".hg", ".svn", ".venv", TUNED_FILE)
_OUTPUT_FOLDER_MARKS = ("CMakeCache.txt", "[0-9]*/run.json", f"{SEARCHES}/[0-9]*.jsonl")
"""A folder that holds one of these is a CMake build folder, or a folder of results."""


def files_under(
    folder: Path, named_by: Node, leaves_out: Callable[[Path], bool] = lambda path: False
) -> dict[str, File]:
    """Returns the files by their paths from `folder`. Links are followed, but not in circles."""
    paths: list[Path] = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        here = Path(parent)
        above = {each.resolve() for each in (here, *here.parents)}
        folders[:] = [
            name
            for name in sorted(folders)
            if not leaves_out(here / name) and (here / name).resolve() not in above
        ]
        found = (here / name for name in sorted(names))
        paths += [path for path in found if os.path.isfile(path) and not leaves_out(path)]
        if len(paths) > MAX_FILES:
            raise named_by.error(
                f"{folder} holds over {MAX_FILES:,} files. Move those that are not needed."
            )
    return {str(path.relative_to(folder)): file_at(path, named_by) for path in paths}


def build_files(manifest: Path, executable: str | None, named_by: Node) -> dict[str, File]:
    """Returns the files to copy for a `build`: the manifest's folder, less outputs and runs."""
    folder = manifest.parent

    def leaves_out(path: Path) -> bool:
        if _LEFT_BY_A_BUILD.fullmatch(path.name) or path.name in _NOT_SOURCES:
            return True
        if os.path.isdir(path):
            return any(found for mark in _OUTPUT_FOLDER_MARKS for found in path.glob(mark))
        if path.suffix == ".a":
            return any(path.parent.glob("*.o"))
        return path == manifest or (executable is not None and path == folder / executable)

    return files_under(folder, named_by, leaves_out)

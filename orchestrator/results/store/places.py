"""Finds the files that a stored run names, after their project has moved with its results."""

import os
from pathlib import Path


def moved_with_results(name: str, old_home: str | None, new_home: Path) -> str:
    """Returns where a stored path is now, if the results folder was at `old_home` back then.

    A path stays as it is unless something lies at the same place relative to the results.
    """
    moved = beside_results(name, old_home, new_home)
    return moved if moved != name and _leads_somewhere(moved) else name


def beside_results(name: str, old_home: str | None, new_home: Path) -> str:
    """Returns the path that lies to `new_home` as `name` did to `old_home`. A bare name stays."""
    if old_home is None or not Path(name).is_absolute():
        return name
    return os.path.normpath(new_home / os.path.relpath(name, old_home))


def _leads_somewhere(name: str) -> bool:
    """Whether the path exists, or names one benchmark of a program that does."""
    path = Path(name)
    return os.path.lexists(path) or any(any(each.glob("program.y*ml")) for each in path.parents)

"""Finds the files that a stored run names, after their project has moved."""

import os
from pathlib import Path


def moved_along(name: str, old_folder: str | None, new_folder: str | Path | None) -> str:
    """Returns the path that lies to `new_folder` as `name` did to `old_folder`.

    A name that is no path stays as it is, and so does any if a folder is not known.
    """
    if old_folder is None or new_folder is None or not Path(name).is_absolute():
        return name
    return os.path.normpath(Path(new_folder, os.path.relpath(name, old_folder)))


def where_it_is_now(name: str, old_home: str | None, new_home: Path) -> str:
    """Returns where a stored path is, if it moved with the results folder, and else the path."""
    moved = moved_along(name, old_home, new_home)
    return moved if moved != name and _leads_somewhere(moved) else name


def _leads_somewhere(name: str) -> bool:
    """Whether the path exists, or names one benchmark of a program that does."""
    path = Path(name)
    return os.path.lexists(path) or any(any(each.glob("program.y*ml")) for each in path.parents)

"""Files kept by content under `RESULTS/objects/`, so that runs share them and copies merge."""

import hashlib
import os
import re
import stat
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from orchestrator.results.store.documents import storing
from orchestrator.schema.errors import StoreError
from orchestrator.system.files import sha256_of, write_atomically

_SHA256 = re.compile(r"[0-9a-f]{64}")


def put_bytes(results: Path, content: bytes) -> str:
    return _put(results, hashlib.sha256(content).hexdigest(), content)


def put_file(results: Path, path: Path) -> str:
    """Copies in pieces: a data file may be larger than the memory to spare."""
    with path.open("rb") as file:
        return _put(results, sha256_of(path), file)


def object_path(results: Path, sha256: str) -> Path:
    """The file with this hash, checked against it."""
    path = _place(results, sha256)
    if not path.is_file():
        raise StoreError(
            f"{path}: missing; it was pruned, or the run was copied without the objects folder. "
            "Copy that folder from where the run was made, or measure again."
        )
    if not os.access(path, os.R_OK):
        raise StoreError(
            f"{path}: private to the user who stored it. Measure again, or have them share the "
            f"folder with your group: chmod -R g+rwX {results} && chmod g+s {results}"
        )
    if sha256_of(path) != sha256:
        raise StoreError(
            f"{path}: damaged; its content no longer has this hash. "
            "Restore it from a copy, or measure again."
        )
    return path


def list_objects(results: Path) -> dict[str, Path]:
    """By hash. A file's modification time is when a run last asked to keep it."""
    paths = (results / "objects").glob("*/*")
    return {path.name: path for path in paths if _SHA256.fullmatch(path.name)}


def _put(results: Path, sha256: str, content: bytes | BinaryIO) -> str:
    target = _place(results, sha256)
    with storing(target):
        mode = _mode_in(results)
        if not _renew(target, mode):
            write_atomically(target, content, mode)
    return sha256


def _mode_in(results: Path) -> int:
    """Objects hold the user's sources and data. Only a folder that is set up for a group shares."""
    is_for_group = results.is_dir() and results.stat().st_mode & stat.S_ISGID
    return 0o660 if is_for_group else 0o600


def _place(results: Path, sha256: str) -> Path:
    if not _SHA256.fullmatch(sha256):
        raise StoreError(f"{results}: a run names '{sha256}', which is no hash. Measure again.")
    return results / "objects" / sha256[:2] / sha256


def _renew(path: Path, mode: int) -> bool:
    """Whether a sound copy is there already. If so it is touched, so that pruning spares it."""
    if not (path.is_file() and os.access(path, os.R_OK)) or sha256_of(path) != path.name:
        return False
    with suppress(PermissionError):  # another user's, in a shared folder
        os.utime(path)
        path.chmod(path.stat().st_mode & mode)
    return True

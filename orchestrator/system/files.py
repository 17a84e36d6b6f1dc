"""Where `orch` keeps things on the controller, and how it writes them safely."""

import errno
import hashlib
import io
import os
import secrets
import shutil
from pathlib import Path
from typing import BinaryIO

from platformdirs import user_cache_path, user_state_path

from orchestrator.schema.errors import InputError, OrchError

TUNED_FILE = "tuned.yaml"
SEARCHES = "tuning"
"""In a folder of runs."""
_PIECE_BYTES = 64 << 10
_PACKAGE = Path(__file__).parents[1]


def cache_dir() -> Path:
    """Returns the folder of builds, test data and remembered ceilings. It is safe to delete."""
    return _from_environment("ORCH_CACHE_DIR") or user_cache_path("orch")


def tools_dir() -> Path:
    """Returns the folder of downloads, which are slow to replace and may be kept apart."""
    return _from_environment("ORCH_TOOLS_DIR") or cache_dir() / "tools"


def state_dir() -> Path:
    """Returns the folder for what must outlast a deleted cache."""
    return user_state_path("orch")


def machine_lock() -> str:
    """Returns the lock of a device that names none. The controller's compilers share it."""
    return os.environ.get("ORCH_LOCK") or "/tmp/orch.lock"


def bundled(relative_path: str) -> Path:
    """Finds a shipped file or folder, such as `kernels`, in the wheel or the checkout."""
    in_wheel = _PACKAGE / "bundled"
    return (in_wheel if in_wheel.is_dir() else _PACKAGE.parent) / relative_path


def write_atomically(path: Path, content: bytes | BinaryIO, mode: int = 0o666) -> None:
    """Writes a file so that readers see the old one or all of the new, even after a crash.

    It never has more rights than `mode`, less the umask.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with os.fdopen(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            shutil.copyfileobj(io.BytesIO(content) if isinstance(content, bytes) else content, file)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def sha256_of(path: Path) -> str:
    """Hashes a file. `hashlib.file_digest` clears 256 KiB first, which outweighs a small file."""
    digest = hashlib.sha256()
    with path.open("rb", buffering=0) as file:
        while piece := file.read(_PIECE_BYTES):
            digest.update(piece)
    return digest.hexdigest()


def sealed(path: Path, content: bytes) -> bytes:
    """Wraps JSON with its checksum, so that `read_sealed` notices damage to a cache's file."""
    place = os.fsencode(f"{path.parent.name}/{path.name}\n")
    return b'["%s",\n%s]' % (hashlib.sha256(place + content).hexdigest().encode(), content)


def read_sealed(path: Path) -> bytes | None:
    """Returns a sealed file's content, or None if it is missing or damaged."""
    try:
        whole = path.read_bytes()
    except OSError:
        return None
    content = whole.partition(b"\n")[2][:-1]
    return content if whole == sealed(path, content) else None


def _from_environment(variable: str) -> Path | None:
    value = os.environ.get(variable)
    return Path(value).expanduser().absolute() if value else None


def check_output_path(path: Path, subject: str, what: str, example: str) -> None:
    """Raises if a file could not be written, so that a mistyped name costs no long work."""
    if path.is_dir():
        raise InputError(
            f"{subject}: this is a folder. Give {what} a file's name, as in {example}."
        )
    nearest = next(folder for folder in path.absolute().parents if folder.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"{subject}: cannot write {what} in {nearest}. Choose another folder.")


def write_output(path: Path, what: str, content: bytes) -> None:
    try:
        write_atomically(path, content)
    except OSError as error:
        message = f"{path}: cannot write {what} ({error.strerror}). Check the path and the disk."
        raise OrchError(message) from error


def explained(error: OrchError | OSError) -> str:
    if isinstance(error, OrchError):
        return str(error)
    subject = f"{error.filename}: " if error.filename else ""
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        places = "there" if subject else f"where the output goes, or in the cache ({cache_dir()})"
        return f"{subject}the disk is full. Free some space {places}."
    return f"{subject}{error.strerror or error}. Check the path, its rights and the disk."


def storable(name: str) -> str:
    """Returns a name, or raises if it is not UTF-8: runs are JSON, which could not hold it."""
    try:
        name.encode()
    except UnicodeEncodeError:
        shown = os.fsencode(name).decode(errors="backslashreplace")
        raise InputError(f"{shown}: a name in this path is not UTF-8. Rename it.") from None
    return name

"""The build cache: each step is a folder, named by a hash of all that went into it."""

import errno
import hashlib
import json
import os
import re
import shutil
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from orchestrator.schema.errors import BuildError
from orchestrator.system import process
from orchestrator.system.files import cache_dir, sha256_of, write_atomically

Make = Callable[[Path], Iterable[Path] | None]
"""Fills an empty folder. It returns the files it turned out to read, such as headers."""

_FORMAT = 1
_LARGE_FILE_BYTES = 256 << 10

_lock = threading.Lock()
_steps_built = 0


def steps_built() -> int:
    """How many steps this process did not find in the cache, and built."""
    return _steps_built


def cached(kind: str, key: object, make: Make) -> Path:
    """The folder of the step with this JSON-like key. It appears whole or not at all."""
    step = cache_dir() / "builds" / kind / hash_of([_FORMAT, key])[:32]
    mark_used(step)
    return _find(step) or _build(step, make)


def hash_of(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def digest(path: Path) -> str:
    """The SHA-256 of a file's contents. Large ones are read again only when they change."""
    status = path.stat()
    if status.st_size < _LARGE_FILE_BYTES:
        return sha256_of(path)
    stamp = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return _remembered_digest(path, cache_dir() / "digests" / hash_of([str(path), stamp])[:32])


def files_named_in(flags: Sequence[str]) -> dict[str, str]:
    """The digests of the pass plugins, profiles and the like that flags name by absolute path."""
    words = {word for flag in flags for word in (flag, flag.partition("=")[2])}
    words |= {word for flag in flags for word in re.findall(r"/[^\s,={}()\"']+", flag)}
    return {w: digest(Path(w)) for w in sorted(words) if w.startswith("/") and os.path.isfile(w)}


def read_depfile(path: Path) -> list[Path]:
    """The headers, outside the step's own folder, that a compiler's `-MMD` listed."""
    rule = os.fsdecode(path.read_bytes()).replace("\\\n", " ").partition(": ")[2]
    path.unlink()
    words = re.findall(r"(?:\\[ #]|\S)+", rule)
    names = [Path(re.sub(r"\\([ #])", r"\1", word).replace("$$", "$")) for word in words]
    return [name for name in names if name.is_absolute() and path.parent not in name.parents]


@lru_cache(maxsize=256)
def _remembered_digest(path: Path, note: Path) -> str:
    with suppress(OSError):
        return note.read_text()
    value = sha256_of(path)
    with suppress(OSError):
        write_atomically(note, value.encode())
    return value


def _find(step: Path) -> Path | None:
    try:
        entry = _entry(step, json.loads((step / "read.json").read_bytes()))
    except (OSError, ValueError):
        return None
    return entry if entry.is_dir() and _is_whole(entry) else None


def _entry(step: Path, files_read: list[str]) -> Path:
    return step / hash_of({name: digest(Path(name)) for name in files_read})[:12]


def _sizes(entry: Path) -> dict[str, int]:
    return {f.name: f.stat().st_size for f in entry.iterdir() if f.name != "sizes.json"}


def _is_whole(entry: Path) -> bool:
    """A power cut, or a cleaner of old files, can leave a folder with less than it had."""
    try:
        sizes = json.loads((entry / "sizes.json").read_bytes())
        return all((entry / name).stat().st_size == size for name, size in sizes.items())
    except (OSError, ValueError):
        return False


def _build(step: Path, make: Make) -> Path:
    try:
        with process.locked(step / "lock"):
            return _find(step) or _make_entry(step, make)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EROFS, errno.ENOTDIR):
            raise BuildError(
                f"Cannot build in {cache_dir()}: {error.strerror}. "
                "Make room there, or set ORCH_CACHE_DIR to another folder."
            ) from error
        raise


def _make_entry(step: Path, make: Make) -> Path:
    global _steps_built
    scratch = step / "partial"
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir()
    try:
        files_read = sorted({str(path) for path in make(scratch) or ()})
        (scratch / "sizes.json").write_text(json.dumps(_sizes(scratch)))
        entry = _entry(step, files_read)
        if not _is_whole(entry):
            shutil.rmtree(entry, ignore_errors=True)
            scratch.rename(entry)
        write_atomically(step / "read.json", json.dumps(files_read).encode())
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    with _lock:
        _steps_built += 1
    return entry


KEPT_S = 30 * 86_400
_BETWEEN_SWEEPS_S = 86_400
_SWEEP_S = 1.0
_HASH = re.compile(r"[0-9a-f]{32}|[0-9a-f]{64}")


def mark_used(entry: Path) -> None:
    """Call it before looking into the entry, so that another process's sweep leaves it alone."""
    with suppress(OSError):
        os.utime(entry)


def evict_unused() -> None:
    """Takes a second at the most. Once it has come to the end, it rests for a day."""
    cache = cache_dir()
    stamp, give_up = cache / "swept", time.monotonic() + _SWEEP_S
    with suppress(OSError):
        if stamp.exists() and _age_s(stamp) < _BETWEEN_SWEEPS_S:
            return
        for entry in (e for pattern in ("data/*", "builds/*/*") for e in cache.glob(pattern)):
            if time.monotonic() > give_up:
                return
            with suppress(OSError):
                _remove_if_unused(entry)
        stamp.touch()


def _remove_if_unused(entry: Path) -> None:
    if _HASH.fullmatch(entry.name) and _age_s(entry) > KEPT_S:
        if entry.is_dir():
            shutil.rmtree(entry)
        else:
            entry.unlink()


def _age_s(path: Path) -> float:
    return time.time() - path.stat().st_mtime

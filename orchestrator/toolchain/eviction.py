"""Removing build steps and data files that no run has used for a month."""

import os
import re
import shutil
import time
from contextlib import suppress
from pathlib import Path

from orchestrator.system.files import cache_dir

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

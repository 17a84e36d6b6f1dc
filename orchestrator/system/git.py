"""The one way to ask git. A repository's working tree, index and refs are never written."""

import os
import subprocess
from pathlib import Path

from orchestrator.schema.errors import InputError

# These would write beside the real index, leave files out, or start the user's programs.
_SETTINGS = (
    "core.splitIndex=false", "core.sparseCheckout=false", "core.fsmonitor=false",
    "core.hooksPath=/dev/null", "log.showSignature=false",
)  # fmt: skip
# A git hook that calls orch has these set for its own repository.
_INHERITED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


def git(folder: Path, *arguments: str, timeout_s: float | None = None, **variables: str) -> str:
    inherited = {name: value for name, value in os.environ.items() if name not in _INHERITED}
    settings = [word for setting in _SETTINGS for word in ("-c", setting)]
    try:
        done = subprocess.run(
            ["git", "--no-optional-locks", *settings, *arguments],
            cwd=folder,
            env=inherited | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=timeout_s,
        )
    except FileNotFoundError:
        raise InputError("git is not on the PATH. Install it.") from None
    if done.returncode:
        raise InputError(f"{folder}: git says: {done.stderr.decode(errors='replace').strip()}.")
    return os.fsdecode(done.stdout).removesuffix("\n")


def git_or_nothing(folder: Path, *arguments: str) -> str:
    """Returns git's answer, or nothing outside a repository or if git is missing or hangs."""
    try:
        return git(folder, *arguments, timeout_s=20)
    except (InputError, OSError, subprocess.TimeoutExpired):
        return ""

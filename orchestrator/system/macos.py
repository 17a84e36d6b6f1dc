"""What a Mac does to a program that nobody watches: it sleeps, and it withholds permissions."""

import os
import plistlib
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from xml.parsers.expat import ExpatError

from orchestrator.system.files import cache_dir, tools_dir

CAFFEINATE_FLAGS = ("-i", "-s")
"""-i does nothing in the dark wake that a timer causes. -s holds then too, on mains power."""
LAUNCHD_LABEL = "local.orch.nightly"
FIRST_WITH_LOCAL_NETWORK_PRIVACY = 15
LOCAL_NETWORK_SETTINGS = "System Settings > Privacy & Security > Local Network"

_PROTECTED = (
    "~/Desktop", "~/Documents", "~/Downloads", "~/Library/Mobile Documents",
    "~/Library/CloudStorage", "/Volumes",
)  # fmt: skip


def release() -> int | None:
    """Returns macOS's major version, or None on another system."""
    with suppress(OSError, ValueError, subprocess.SubprocessError):
        answer = subprocess.check_output(["sw_vers", "-productVersion"], text=True, timeout=10)
        return int(answer.partition(".")[0])
    return None


@contextmanager
def staying_awake() -> Iterator[None]:
    if not (program := shutil.which("caffeinate")):
        yield
        return
    # With -w it also ends if this process is killed.
    command, nowhere = [program, *CAFFEINATE_FLAGS, "-w", str(os.getpid())], subprocess.DEVNULL
    with subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere) as keeper:
        try:
            yield
        finally:
            keeper.kill()


def own_places() -> list[Path]:
    """Lists what any run reads: orch, its Python, and its caches."""
    return [Path(__file__).parents[1], Path(sys.prefix), cache_dir(), tools_dir()]


def protected_folders(paths: Iterable[Path]) -> str | None:
    """Returns the fact and the fix, if launchd's jobs are kept out of any of these paths."""
    barred = {}
    for path in (Path(os.path.realpath(each)) for each in paths):
        for name in _PROTECTED:
            folder = os.path.realpath(Path(name).expanduser())
            # A Mac's disk ignores case.
            if Path(str(path).casefold()).is_relative_to(folder.casefold()):
                barred[path] = name
    if not barred:
        return None
    outermost = [str(path) for path in barred if barred.keys().isdisjoint(path.parents)]
    return (
        f"macOS keeps launchd's jobs out of {' and '.join(dict.fromkeys(barred.values()))}, and a "
        f"night needs {', '.join(outermost)}. Move that to a folder such as ~/orch and schedule "
        f"again, or give Full Disk Access to {os.path.realpath(sys.executable)}."
    )


def installed_job(folder: Path) -> list[Path] | None:
    """Returns the paths that the nightly job in a launchd folder names, if there is one."""
    with suppress(OSError, ValueError, ExpatError, LookupError, TypeError):
        job = plistlib.loads((folder / f"{LAUNCHD_LABEL}.plist").read_bytes())
        return named_paths([job["WorkingDirectory"], *job["ProgramArguments"]])
    return None


def named_paths(words: Iterable[str]) -> list[Path]:
    """Picks the absolute paths among a command's words and its options' values."""
    values = (word.partition("=")[2] if word.startswith("--") else word for word in words)
    return [Path(value) for value in values if value.startswith("/")]

"""Programs from conda-forge, installed on first use and without root."""

import hashlib
import json
import os
import platform
import select
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from orchestrator.schema.errors import ToolchainError
from orchestrator.schema.events import Listener, Progress, ignore
from orchestrator.system import process
from orchestrator.system.files import tools_dir
from orchestrator.system.operation import current

CONDA_PLATFORMS = {
    "aarch64-linux": "@linux-aarch64",
    "x86_64-linux": "@linux-64",
    "aarch64-macos": "@osx-arm64",
    "x86_64-macos": "@osx-64",
}
"""For each device's platform, the first spec that asks `install` for its packages."""
SILENCE_LIMIT_S = 180.0
_WORKER = Path(__file__).with_name("worker.py")


class NotOfferedError(ToolchainError):
    """The channel answered, and has no such packages."""

    exit_status = 2


def prefix_of(name: str, specs: Sequence[str]) -> Path:
    """Returns where `install` puts these packages. The folder exists only once it is whole."""
    request = json.dumps([sorted(specs), sys.platform, platform.machine()])
    return tools_dir() / f"{name}-{hashlib.sha256(request.encode()).hexdigest()[:8]}"


def install(
    name: str, specs: Sequence[str], listen: Listener = ignore, later: Sequence[str] = ()
) -> Path:
    """Returns the prefix that holds `specs`, and downloads them if they are not there yet.

    After a first spec such as `@linux-aarch64`, they are that platform's headers and libraries,
    and every controller gets the same files. They come as published, and with none of their
    dependencies but `libgcc` and `libcxx-headers`.

    Those of `specs` that are also in `later` are left for `add`, and the channel may lack them.
    """
    prefix = prefix_of(name, specs)
    if prefix.is_dir():
        return prefix
    with _staging(name, prefix, listen) as staging:
        if not prefix.is_dir():
            marked = [f"{spec}?" if spec in later else spec for spec in specs]
            _fetch(name, marked, staging, prefix, listen)
            (staging / "prefix").rename(prefix)
    return prefix


def holds(prefix: Path, package: str) -> bool:
    records = prefix.glob("conda-meta/*.json")
    return any(record.name.rsplit("-", 2)[0] == package for record in records)


def add(name: str, prefix: Path, package: str, version: str, listen: Listener) -> None:
    """Downloads one more package into a prefix, and changes none that it holds."""
    if holds(prefix, package):
        return
    with _staging(name, prefix, listen) as staging:
        if not holds(prefix, package):
            _fetch(name, [f"{package}={version}"], staging, prefix, listen)
            _merge(staging / "prefix", prefix)


@contextmanager
def _staging(name: str, prefix: Path, listen: Listener) -> Iterator[Path]:
    """Yields the folder for a download into `prefix`, once no other one is under way."""
    staging = prefix.with_name(f".{prefix.name}.partial")
    if staging.exists():
        listen(Progress(name, "joining an earlier download"))
    try:
        with process.locked(prefix.with_name(f".{prefix.name}.lock")):
            # The packages that an interrupted attempt fetched whole are kept.
            shutil.rmtree(staging / "prefix", ignore_errors=True)
            staging.mkdir(exist_ok=True)
            yield staging
            shutil.rmtree(staging, ignore_errors=True)
    except OSError as error:
        raise _unwritable(name, error.strerror or str(error)) from error
    listen(Progress(name, "installed", finished=True))


def _merge(source: Path, prefix: Path) -> None:
    """Moves in the files, and last the records that say which packages are there whole."""
    files = [path for path in source.rglob("*") if path.is_symlink() or not path.is_dir()]
    for path in sorted(files, key=lambda path: path.parent.name == "conda-meta"):
        target = prefix / path.relative_to(source)
        target.parent.mkdir(parents=True, exist_ok=True)
        path.replace(target)


def _fetch(name: str, specs: Sequence[str], staging: Path, prefix: Path, listen: Listener) -> None:
    channel = os.environ.get("ORCH_CONDA_CHANNEL") or "conda-forge"
    if Path(channel).is_absolute() or channel.startswith("."):
        channel = Path(channel).resolve().as_uri()
    listen(Progress(name, "resolving packages"))
    complaints = []
    # A mirror's address may hold a token, so it stays off the command line.
    env = {"ORCH_CONDA_CHANNEL": channel}
    command = [sys.executable, "-P", str(_WORKER), str(prefix), *specs]
    with process.started(command, staging, subprocess.PIPE, env) as worker:
        assert worker.stdout
        for line in _lines(worker.stdout, name):
            match line.split(" ", 3):
                case ["progress", done, total, stage]:
                    listen(Progress(name, stage, int(done), int(total)))
                case _:
                    complaints.append(line)
        status = worker.wait()
    current().raise_if_cancelled()
    if status == 0:
        return
    complaint = "\n".join(complaints).strip() or f"exit status {status}"
    if "No space left" in complaint or "quota exceeded" in complaint:
        shutil.rmtree(staging, ignore_errors=True)
        raise _unwritable(name, "the disk is full")
    raise _failure(name, [spec for spec in specs if not spec.endswith("?")], complaint)


def _lines(pipe: IO[bytes], name: str) -> Iterator[str]:
    pending = b""
    poller = select.poll()
    poller.register(pipe, select.POLLIN)
    while poller.poll(SILENCE_LIMIT_S * 1000):
        chunk = os.read(pipe.fileno(), 65536)
        if not chunk:
            return
        *lines, pending = (pending + chunk).split(b"\n")
        yield from (line.decode(errors="replace") for line in lines)
    raise _unreachable(name, f"nothing arrived for {SILENCE_LIMIT_S:g} s")


def _failure(name: str, specs: Sequence[str], complaint: str) -> ToolchainError:
    kind, _, cause = complaint.rpartition("\n")[2].partition(": ")
    if kind == "SolverError":
        system = f"{sys.platform} on {platform.machine()}"
        if specs[0].startswith("@"):
            system, specs = specs[0].removeprefix("@"), specs[1:]
        return NotOfferedError(
            f"{name}: the channel has no {', '.join(specs)} for {system}. {_alternative(name)}"
        )
    return _unreachable(name, cause or complaint)


def _unreachable(name: str, cause: str) -> ToolchainError:
    return ToolchainError(
        f"{name}: the download from conda-forge failed: {cause.rstrip('.')}. Check the network, "
        f"or name a mirror in ORCH_CONDA_CHANNEL. {_alternative(name)}"
    )


def _unwritable(name: str, cause: str) -> ToolchainError:
    return ToolchainError(
        f"{name}: cannot install into {tools_dir()}: {cause}. "
        "Make room there, or set ORCH_TOOLS_DIR to another folder."
    )


def _alternative(name: str) -> str:
    if name.startswith(("llvm", "mlir")):
        return "An installed LLVM needs no download: pass --llvm system or --llvm DIR."
    if name == "qemu":
        return (
            "With a qemu of your own, use a device such as {transport: local, profile: "
            "raspberry-pi-5, launcher: [qemu-aarch64, -L, SYSROOT]}."
        )
    return "Or install it with the system's package manager."

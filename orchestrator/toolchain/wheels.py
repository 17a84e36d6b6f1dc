"""Large Python packages and other platforms' wheels, fetched by pip on first use."""

import re
import shutil
import sys
import sysconfig
from pathlib import Path

from orchestrator.schema.errors import ToolchainError
from orchestrator.schema.events import Listener, Progress
from orchestrator.system import process
from orchestrator.system.files import tools_dir

_DEADLINE_S = 1800.0
# A device runs no Python, so any version's wheel has the same programs and libraries.
_ANY_PYTHON = "3.12"
_TAGS = {
    "aarch64-linux": "manylinux_2_28_aarch64",
    "x86_64-linux": "manylinux_2_28_x86_64",
    "aarch64-macos": "macosx_14_0_arm64",
    "x86_64-macos": "macosx_14_0_x86_64",
}


def fetch_wheel(requirement: str, listen: Listener, platform: str | None = None) -> Path:
    """Downloads a wheel if need be, and returns the folder that it is unpacked in.

    With no `platform`, it is for this Python's PYTHONPATH.
    """
    own = f"{sys.implementation.cache_tag}-{sysconfig.get_platform()}"
    folder = tools_dir() / f"{requirement.replace('==', '-')}-{platform or own}"
    if folder.is_dir():
        return folder
    name, staging = requirement.partition("=")[0], folder.with_name(f".{folder.name}.partial")
    options = ["--no-deps", "--only-binary=:all:", "--no-compile", "--no-input", "--quiet"]
    if platform:
        options += [f"--platform={_TAGS[platform]}", f"--python-version={_ANY_PYTHON}"]
    listen(Progress(name, f"downloading for {platform or 'this machine'}"))
    with process.locked(folder.with_name(f".{folder.name}.lock")):
        if not folder.is_dir():
            shutil.rmtree(staging, ignore_errors=True)
            command = [sys.executable, "-m", "pip", "install", f"--target={staging}", *options]
            done = process.run_tool([*command, requirement], folder.parent, deadline_s=_DEADLINE_S)
            if done.status:
                raise _failure(requirement, platform or own, done.output)
            staging.rename(folder)
    listen(Progress(name, "installed", finished=True))
    return folder


def _failure(requirement: str, platform: str, printed: str) -> ToolchainError:
    # pip lists the versions that it found for the platform, so the index did answer.
    if re.search(r"\(from versions: \d", printed):
        return ToolchainError(
            f"The package index has no wheel of {requirement} for {platform}. "
            "Choose another engine, or another machine."
        )
    errors = [line for line in printed.splitlines() if line.startswith("ERROR")]
    return ToolchainError(
        f"pip could not fetch {requirement} for {platform}: "
        f"{(errors or ['it was stopped'])[-1][:300]}. Check the network, or name a "
        "mirror in PIP_INDEX_URL."
    )

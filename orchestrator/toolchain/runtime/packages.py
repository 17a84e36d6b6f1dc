"""Finds the version of a library for a device that is nearest to its compiler's."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from orchestrator.schema.build import Target
from orchestrator.schema.events import Listener, ignore
from orchestrator.toolchain.compile.setting import Setting
from orchestrator.toolchain.conda import prefixes as conda

CONDA_FORGE = "conda-forge"


class Package(NamedTuple):
    folder: Path
    version: str


def nearest(
    name: str,
    platform: str,
    packages: Sequence[str],
    version: str,
    below: int | None = None,
    listen: Listener = ignore,
) -> Package:
    """Fetches this version, or else the nearest newer, or else the newest.

    The choice is made once, and then needs no network. `below` is a major version that is too new.
    It raises NotOfferedError if the channel has no version at all.
    """
    limit = [f"<{below}"] if below else []
    at_least = [platform, *(f"{each} {','.join([f'>={version}', *limit])}" for each in packages)]
    newest = [platform, *(" ".join([each, *limit]) for each in packages)]
    name = f"{name}-{version}"
    if not conda.prefix_of(name, newest).is_dir():
        with suppress(conda.NotOfferedError):
            return _package_in(conda.install(name, at_least, listen), packages[0])
    return _package_in(conda.install(name, newest, listen), packages[0])


def _package_in(prefix: Path, package: str) -> Package:
    return Package(prefix, json.loads((prefix / "versions.json").read_text())[package])


def gcc_version(setting: Setting) -> str | None:
    """Returns the version of the variant's `cc`, if that is gcc."""
    cc = setting.compiler
    return _numbers(cc.ask("-dumpfullversion", "-dumpversion")) if cc and not cc.is_clang else None


def llvm_version(setting: Setting) -> str:
    """Returns the version of the variant's `cc` if that is clang, and else the chosen LLVM's."""
    if setting.compiler and setting.compiler.is_clang:
        return _numbers(setting.compiler.version.partition("clang version")[2])
    return _numbers(setting.llvm.info.version)


def major_of(version: str) -> int:
    return int(version.partition(".")[0])


def has_glibc(target: Target) -> bool:
    return target.os == "linux" and target.libc != "musl"


def _numbers(text: str) -> str:
    found = re.search(r"\d+(\.\d+){0,2}", text)
    return found[0] if found else "0"

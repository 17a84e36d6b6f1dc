"""Profiles that guide the optimiser, as `llvm-profdata merge` writes them."""

import os
import re
import struct
from pathlib import Path
from typing import Literal

from orchestrator.toolchain.cache import cached, digest
from orchestrator.toolchain.llvm import Llvm
from orchestrator.toolchain.stages import run_stage

_MAGIC = b"\xfflprofi\x81"
_MADE_FROM_IR, _CONTEXT_SENSITIVE = 1 << 56, 1 << 57
_NAMES_ONE = re.compile(r"(-fprofile(?:-instr)?-use=|-profile-file=)(.+)")


def kind_of(path: Path) -> Literal["front end", "ir", "context-sensitive"] | None:
    """Returns which instrumentation made the profile, or None if the file is no such profile."""
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return None
    with path.open("rb") as file:
        magic, version = struct.unpack("<8sQ", file.read(16).ljust(16))
    if magic != _MAGIC:
        return None
    if version & _CONTEXT_SENSITIVE:
        return "context-sensitive"
    return "ir" if version & _MADE_FROM_IR else "front end"


def for_renamed_source(llvm: Llvm, flag: str, own_name: str, new_name: str) -> str:
    """If the flag names a profile, returns it with a copy that is for the source's new name.

    A profile knows a static function by the path of its source, and would not be found.
    """
    if not (found := _NAMES_ONE.fullmatch(flag)):
        return flag
    path = Path(found[2], "default.profdata") if os.path.isdir(found[2]) else Path(found[2])
    if not kind_of(path):
        return flag
    merge: list[str | Path] = [llvm.tool("llvm-profdata"), "merge"]

    def make(folder: Path) -> None:
        run_stage("Reading the profile", [*merge, "-text", path, "-o", "text"], folder)
        static = rb"(?m)^(?:.*/)?" + re.escape(os.fsencode(own_name)) + rb"(?=[:;])"
        text = folder / "text"
        text.write_bytes(re.sub(static, new_name.encode(), text.read_bytes()))
        run_stage("Reading the profile", [*merge, "text", "-o", "own.profdata"], folder)
        text.unlink()

    key = [llvm.info.digest, digest(path), own_name, new_name]
    return f"{found[1]}{cached('profile', key, make) / 'own.profdata'}"

"""Edits zig's command for a link with glibc, so that glibc's own functions are the ones called."""

import re
from collections.abc import Sequence
from pathlib import Path

from orchestrator.schema.build import Target
from orchestrator.schema.errors import MissingLibraryError, ToolchainError
from orchestrator.toolchain.conda import prefixes as conda
from orchestrator.toolchain.link.editing import ElfSymbol, with_symbols_edited

_BUILTINS = "libcompiler_rt.a"
_IN_GLIBC = re.compile(r"[a-z]\w*(?<!f128)|__\w+_chk|__(stack_)?chk_(fail|guard)")


def with_glibcs_functions(command: Sequence[str]) -> list[str]:
    """Replaces zig's library of builtins by a copy that defines no function of the C library.

    That library is one object, with its own `memcpy`, `strlen`, `exp` and `sin`. So a single
    128-bit division would bring them all in, in place of the device's.
    """
    return [str(_builtins_alone(Path(w))) if w.endswith(f"/{_BUILTINS}") else w for w in command]


def made_static(command: Sequence[str], target: Target) -> list[str]:
    """Replaces zig's stubs of glibc, and its start-up files, by those of a static glibc."""
    sysroot = _sysroot(target)
    folder = sysroot / "usr" / "lib64"
    words = list(command)
    at = words.index("--dynamic-linker")
    words[at : at + 2] = ["-static", f"--sysroot={sysroot}"]
    # Whole, since libstdc++ refers to it weakly. First, since it replaces some of libc.
    threads = ["--whole-archive", f"{folder}/libpthread.a", "--no-whole-archive"]
    replacements = {
        "crt1.o": [f"{folder}/crt1.o", f"{folder}/crti.o", *threads],
        "libpthread.so.0": [],
        "libld.so.2": [],
        "libc_nonshared.a": [f"{folder}/crtn.o"],
    }
    for name in (
        "libm.so.6",
        "libc.so.6",
        "libresolv.so.2",
        "libdl.so.2",
        "librt.so.1",
        "libutil.so.1",
    ):
        replacements[name] = [f"{folder}/{name.partition('.')[0]}.a"]
    return [each for word in words for each in replacements.get(Path(word).name, [word])]


def _sysroot(target: Target) -> Path:
    platform = conda.CONDA_PLATFORMS[target.platform]
    package = f"sysroot_{platform.removeprefix('@')} 2.28.*"
    try:
        prefix = conda.install("glibc", [platform, package])
    except ToolchainError as error:
        raise MissingLibraryError(f"-static needs a static C library. {error}") from None
    return prefix / f"{target.arch}-conda-linux-gnu" / "sysroot"


def _builtins_alone(archive: Path) -> Path:
    def edit(symbol: ElfSymbol) -> ElfSymbol:
        # Undefined, so that the other builtins call glibc's too.
        return symbol.undefined() if _IN_GLIBC.fullmatch(symbol.name) else symbol

    return with_symbols_edited(archive, edit, _IN_GLIBC.pattern)

"""Reads what a linker is given: objects, bitcode, archives and shared libraries."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple

from orchestrator.schema.base import grouped
from orchestrator.toolchain.cache import cached, digest
from orchestrator.toolchain.llvm import Llvm
from orchestrator.toolchain.stages import ask, run_stage

_BITCODE = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")
_ARCHIVE, _THIN_ARCHIVE = b"!<arch>\n", b"!<thin>\n"


class Symbol(NamedTuple):
    name: str
    binding: Literal["undefined", "weak undefined", "weak", "strong"]

    @property
    def is_defined(self) -> bool:
        return self.binding in ("weak", "strong")


def is_archive(path: Path) -> bool:
    return _head(path) in (_ARCHIVE, _THIN_ARCHIVE)


def is_shared(path: Path) -> bool:
    return bool({".so", ".dylib"} & {*path.suffixes}) and path.suffix not in (".o", ".a")


def has_bitcode(path: Path) -> bool:
    """Whether it is bitcode, or an archive with some. It does not see into a thin one."""
    head = _head(path)
    if head == _ARCHIVE:
        # A member's header ends with these two bytes. Apple's put the name after it.
        return bool(
            re.search(rb"`\n([^\0\n]+\0*)?(BC\xc0\xde|\xde\xc0\x17\x0b)", path.read_bytes())
        )
    return head.startswith(_BITCODE)


def with_bitcode(llvm: Llvm, paths: Iterable[Path]) -> list[Path]:
    """Returns those that are bitcode, or have members that are."""
    unique = dict.fromkeys(paths)
    return [path for path in unique if any(map(has_bitcode, with_thin_members(llvm, [path])))]


def symbols_of(llvm: Llvm, path: Path) -> tuple[Symbol, ...]:
    """Returns the global symbols. Those of bitcode are in the order that llvm-lto2 has them in."""
    if _head(path).startswith(_BITCODE):
        listing = ask(llvm.tool("llvm-lto2"), ["dump-symtab", str(path)], digest(path))
        found = re.findall(r"^[DHP]([U-])([C-][W-])\S* (.*)$", listing, re.MULTILINE)
        return tuple(_symbol(name, place == "U", kind != "--") for place, kind, name in found)
    arguments = ["--extern-only", "--format=posix", "--quiet", str(path)]
    if ".so" in path.suffixes and is_shared(path):
        arguments.append("--dynamic")
    # It fails on what is no object, such as a linker script.
    listing = ask(llvm.tool("llvm-nm"), arguments, digest(path), statuses=(0, 1))
    found = re.findall(r"^([^\s@]+)\S* (\w)\b", listing, re.MULTILINE)
    return tuple(_symbol(name, kind in "Uvw", kind not in "UTDBRS") for name, kind in found)


def members(llvm: Llvm, archive: Path) -> list[Path]:
    program = llvm.tool("llvm-ar")
    names = ask(program, ["t", str(archive)], digest(archive)).splitlines()
    if _head(archive) == _THIN_ARCHIVE:
        return [archive.parent / name for name in names]
    # An archive may hold several members of one name.
    places = grouped(range(len(names)), names.__getitem__)

    def extract(folder: Path) -> None:
        for turn in range(max(map(len, places.values()), default=0)):
            own = {name: at[turn] for name, at in places.items() if turn < len(at)}
            run_stage("llvm-ar", [program, "xN", str(turn + 1), archive, *own], folder)
            for name, number in own.items():
                (folder / name).rename(folder / f"orch-member-{number}.o")

    folder = cached("members", digest(archive), extract)
    return [folder / f"orch-member-{number}.o" for number in range(len(names))]


def with_thin_members(llvm: Llvm, paths: Iterable[Path]) -> list[Path]:
    """Replaces each thin archive, which only names its members, by those."""
    return [
        each
        for path in paths
        for each in (members(llvm, path) if _head(path) == _THIN_ARCHIVE else [path])
    ]


def needed_libraries(llvm: Llvm, path: Path) -> list[str]:
    """Returns the file names of the shared libraries that an executable, or one such, loads."""
    listing = ask(llvm.tool("llvm-readobj"), ["--needed-libs", str(path)], digest(path))
    return [Path(name).name for name in re.findall(r"^  (\S.*)$", listing, re.MULTILINE)]


def _symbol(name: str, is_undefined: bool, is_weak: bool) -> Symbol:
    if is_undefined:
        return Symbol(name, "weak undefined" if is_weak else "undefined")
    return Symbol(name, "weak" if is_weak else "strong")


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(len(_ARCHIVE))

"""What a link is supplied with, and how a shared library is tied to its executable."""

import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from orchestrator.schema.build import Library, Target
from orchestrator.schema.layout import file_name
from orchestrator.toolchain.cache import cached, digest
from orchestrator.toolchain.link.linking import build_program
from orchestrator.toolchain.runtime.symbols import symbols_of
from orchestrator.toolchain.zig import compile_c

RUNTIME = Path(__file__).parent


@dataclass(frozen=True)
class Supplied:
    """The libraries of one link."""

    arguments: tuple[str, ...] = ()
    """For `zig cc`, after the inputs."""
    files: Mapping[str, Path] = field(default_factory=dict)
    """What must lie beside the executable, by name. A name always stands for the same content."""
    libraries: tuple[Library, ...] = ()

    def __add__(self, other: "Supplied") -> "Supplied":
        return Supplied(
            self.arguments + other.arguments,
            {**self.files, **other.files},
            self.libraries + other.libraries,
        )


def travelling(library: Library, file: Path, target: Target) -> Supplied:
    """Links with a shared library that will lie beside the executable, named after its hash.

    No device has a library of that name, so none can be loaded in its place.
    """
    sha256 = digest(file)
    name = file_name(sha256)
    if target.os == "macos":
        # Mach-O binds each symbol to one library, so the stand-in must have them all.
        functions = sorted(filter(str.isidentifier, symbols_of([file]).defined))
        copy = _named(file, "library.dylib")
        arguments = [str(stand_in(f"@loader_path/{name}", functions, target))]
    else:
        # The linker must see the real file, for its symbols' versions, and records its usual name
        # too. By then the loader has the file under our name, and knows it by its soname.
        copy = _named(file, "library.so")
        first = ["-Wl,--no-as-needed", str(stand_in(name, (), target)), "-Wl,--as-needed"]
        arguments = [*first, str(copy), "-Wl,-rpath,$ORIGIN"]
        # It may call a newer glibc than zig shows the linker. The device's loader checks that.
        arguments.append("-Wl,--allow-shlib-undefined")
    return Supplied(
        tuple(arguments), {name: copy}, (library.model_copy(update={"sha256": sha256}),)
    )


def stand_in(name: str, functions: Iterable[str], target: Target) -> Path:
    """Returns a library of empty functions, which makes an executable ask for `name`."""
    header = {"names.h": "".join(f"void {function}(void) {{}}\n" for function in functions)}
    empty = compile_c(RUNTIME / "stand_in.c", target, headers=header)
    option, suffix = ("-install_name", "dylib") if target.os == "macos" else ("-soname", "so")
    library = build_program([empty], target, flags=["-shared", f"-Wl,{option},{name}"])
    return _named(library, f"stand_in.{suffix}")


def _named(file: Path, name: str) -> Path:
    """Returns a copy in the cache. The linker goes by a file's suffix."""

    def copy(folder: Path) -> None:
        shutil.copyfile(file, folder / name)

    return cached("link", [name, digest(file)], copy) / name

"""Cached links: an executable, one object out of several, and an object by itself for reading."""

import re
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from orchestrator.schema.build import Target
from orchestrator.toolchain import inputs
from orchestrator.toolchain.cache import RefusedError, cached, digest
from orchestrator.toolchain.link.command import LINK_DEADLINE_S, link_command
from orchestrator.toolchain.zig import MACOS, compile_c, run_zig, target_flags, zig_version


def build_program(
    sources: Sequence[Path],
    target: Target,
    *,
    flags: Sequence[str] = (),
    cpu: str | None = None,
    link_flags: Sequence[str] = (),
) -> Path:
    """Builds a stripped executable from C and object files. `cpu` is LLVM's name for one.

    `link_flags` are the user's own, as a `Build` records them.
    """
    link_only = ("-l", "-L", "-Wl,", "-shared")
    c_flags = [flag for flag in flags if not flag.startswith(link_only)]
    objects = [
        compile_c(source, target, flags=c_flags, cpu=cpu)
        if source.suffix == ".c"
        else source.absolute()
        for source in sources
    ]
    own = [*(flag for flag in flags if flag.startswith(link_only)), *link_flags]
    command = link_command([*map(str, objects), *own], "program", target)

    def link(folder: Path) -> Iterable[Path]:
        try:
            run_zig("Linking", command[1:], folder, LINK_DEADLINE_S)
        except RefusedError as refusal:
            # Any other error may be about zig's own cache, and a -L folder's files are not known.
            is_searched = any(flag.startswith("-L") for flag in own)
            if re.search("(undefined|duplicate) symbol", refusal.printed) and not is_searched:
                refusal.read = inputs.named_in(own)
            raise
        return [*inputs.named_in(own), *inputs.libraries_named_in(own)]

    by_content = {str(path): digest(path) for path in objects}
    key = [zig_version(), [by_content.get(word, word) for word in command]]
    return cached("link", key, link) / "program"


def joined(objects: Sequence[Path], target: Target) -> Path:
    """Links the objects into one, with what they need of the archives among them."""
    options = [*target_flags(target, None), "-O2", "-r", "-nostdlib"]

    def link(folder: Path) -> None:
        run_zig("Linking", ["cc", *options, *objects, "-o", "joined.o"], folder)

    return cached("link", [zig_version(), options, [*map(digest, objects)]], link) / "joined.o"


def link_alone(kernel_object: Path, triple: str, entry: str) -> Path:
    """Returns the code that `build_program` makes of this object, with its names, for reading.

    It is linked with no library, so it is quick even for a target whose libc is not built yet.
    """
    if "apple" in triple:
        arch = "x86_64" if triple.startswith("x86") else "aarch64"
        options = ["cc", "-target", f"{arch}-macos.{MACOS}", "-O2", "-nostdlib"]
        options += [f"-Wl,-e,_{entry}", "-Wl,-undefined,dynamic_lookup"]
    else:
        # As `zig cc -O2` runs it. Relocations are kept because they name the missing functions.
        options = ["ld.lld", "-O3", "--gc-sections", "-no-pie", "--image-base=16777216"]
        options += [f"--entry={entry}", "--unresolved-symbols=ignore-all", "--emit-relocs"]

    def link(folder: Path) -> None:
        # The linker goes by a file's suffix, and stored files have none.
        shutil.copyfile(kernel_object, folder / "kernel.o")
        run_zig("Linking", [*options, "kernel.o", "-o", "kernel"], folder)
        (folder / "kernel.o").unlink()

    return cached("link", [zig_version(), options, digest(kernel_object)], link) / "kernel"

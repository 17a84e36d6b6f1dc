"""Compiling our own C, and linking for every target, with zig."""

import importlib.metadata
import importlib.util
import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from types import MappingProxyType

from orchestrator.schema.build import Target
from orchestrator.schema.errors import ToolchainError
from orchestrator.system.files import tools_dir
from orchestrator.toolchain import inputs
from orchestrator.toolchain.cache import RefusedError, cached, digest
from orchestrator.toolchain.host import cpu_identity
from orchestrator.toolchain.stages import run_stage

GLIBC = (2, 28)
MACOS = "11.0"
LINK_REMARKS = "remarks.yaml"
"""The vectoriser's remarks, beside what `link_alone` made of an object compiled with -flto."""

_C_FLAGS = ("-O2", "-Wall", "-Wextra", "-Werror", "-g0", "-fno-sanitize=all", "-fPIC")
# The first link for a target builds its libc, which takes minutes on a small controller.
LINK_DEADLINE_S = 1800.0


@cache
def zig_version() -> str:
    return importlib.metadata.version("ziglang")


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
        _compile(source, target, cpu, c_flags, {}) if source.suffix == ".c" else source.absolute()
        for source in sources
    ]
    options = link_options(target)
    libraries = [
        *(f for f in flags if f.startswith(link_only) or f == "-pthread"),
        *link_flags,
        "-lm",
    ]

    def link(folder: Path) -> Iterable[Path]:
        arguments: list[str | Path] = [*options, *objects, *libraries, "-o", "program"]
        try:
            _zig("Linking", ["cc", *arguments], folder, LINK_DEADLINE_S)
        except RefusedError as refusal:
            # Any other error may be about zig's own cache, and a -L folder's files are not known.
            is_searched = any(flag.startswith("-L") for flag in libraries)
            if re.search("(undefined|duplicate) symbol", refusal.printed) and not is_searched:
                refusal.read = inputs.named_in(libraries)
            raise
        return inputs.named_in(libraries)

    key = [zig_version(), options, libraries, [*map(digest, objects)]]
    return cached("link", key, link) / "program"


def link_options(target: Target) -> list[str]:
    options = [*_target_flags(target, None), "-O2", "-s", "-fno-sanitize=all"]
    if target.os == "linux":
        # The Pi 5's kernel has 16 KiB pages, and some servers' have 64 KiB.
        options += ["-Wl,-z,max-page-size=65536", "-Wl,--build-id=none"]
    return options


def joined(objects: Sequence[Path], target: Target) -> Path:
    """Links the objects into one, with what they need of the archives among them."""
    options = [*_target_flags(target, None), "-O2", "-r", "-nostdlib"]

    def link(folder: Path) -> None:
        _zig("Linking", ["cc", *options, *objects, "-o", "joined.o"], folder)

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
        options += [
            "--opt-remarks-filename",
            LINK_REMARKS,
            "--opt-remarks-passes",
            "loop-vectorize",
        ]

    def link(folder: Path) -> None:
        # The linker goes by a file's suffix, and stored files have none.
        shutil.copyfile(kernel_object, folder / "kernel.o")
        _zig("Linking", [*options, "kernel.o", "-o", "kernel"], folder)
        (folder / "kernel.o").unlink()

    return cached("link", [zig_version(), options, digest(kernel_object)], link) / "kernel"


def compile_c(
    source: Path,
    target: Target,
    *,
    flags: Sequence[str] = (),
    headers: Mapping[str, str] = MappingProxyType({}),
) -> Path:
    """Compiles for the target's baseline CPU. `headers` are generated ones, name to text."""
    return _compile(source, target, None, flags, headers)


def libc_flags(target: Target) -> list[str]:
    """Returns the flags that find the headers of zig's libc. The compiler's own must be off."""
    macros = []
    if target.os == "macos":
        folders = ["any-darwin-any"]
    else:
        family = "x86" if target.arch == "x86_64" else target.arch
        if target.libc == "musl":
            folders = [f"{target.arch}-linux-musl", "generic-musl"]
        else:
            folders = [f"{family}-linux-gnu", "generic-glibc"]
            macros = [f"-D__GLIBC_MINOR__={GLIBC[1]}"]
        folders += [f"{family}-linux-any", "any-linux-any"]
    include = _home() / "lib" / "libc" / "include"
    return [*macros, *(f"-idirafter{include / folder}" for folder in folders)]


def _compile(
    source: Path, target: Target, cpu: str | None, flags: Sequence[str], headers: Mapping[str, str]
) -> Path:
    source = source.absolute()
    options = [*_target_flags(target, cpu), *_C_FLAGS, "-I.", *flags]

    def make(folder: Path) -> list[Path]:
        for name, text in headers.items():
            (folder / name).write_text(text, encoding="utf-8")
        paths = [f"-ffile-prefix-map={source.parent}=.", *inputs.LIST_HEADERS]
        printed = _zig(
            f"Compiling {source.name}",
            ["cc", *options, *paths, "-c", source, "-o", "object.o"],
            folder,
        )
        return [*inputs.headers(folder, printed, flags), *inputs.named_in(flags)]

    machine = cpu_identity() if cpu == "native" else None
    key = [zig_version(), options, machine, str(source), dict(headers)]
    return cached("cc", key, make) / "object.o"


def _target_flags(target: Target, cpu: str | None) -> list[str]:
    if target.os == "macos":
        system = f"macos.{MACOS}"
    else:
        system = "linux-musl" if target.libc == "musl" else f"linux-gnu.{GLIBC[0]}.{GLIBC[1]}"
    model = "baseline" if cpu in (None, "generic") else str(cpu).replace("-", "_")
    return ["-target", f"{target.arch}-{system}", f"-mcpu={model}"]


def _zig(
    stage: str, arguments: Sequence[str | Path], folder: Path, deadline_s: float = 300.0
) -> str:
    scratch = folder / "zig-cache"
    command = [zig_path(), *arguments]
    printed = run_stage(stage, command, folder, env=zig_environment(scratch), deadline_s=deadline_s)
    shutil.rmtree(scratch, ignore_errors=True)
    return printed


def zig_path() -> Path:
    return _home() / "zig"


def zig_environment(scratch: Path) -> dict[str, str]:
    return {
        "ZIG_GLOBAL_CACHE_DIR": str(tools_dir() / f"zig-{zig_version()}"),
        "ZIG_LOCAL_CACHE_DIR": str(scratch),
        "NO_COLOR": "1",
    }


@cache
def _home() -> Path:
    package = importlib.util.find_spec("ziglang")
    if package is None or package.origin is None:
        raise ToolchainError("The ziglang package, which links, is missing. Install orch again.")
    return Path(package.origin).parent

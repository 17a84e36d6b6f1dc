"""Compiling our own C, and linking for every target, with zig."""

import importlib.metadata
import importlib.util
import json
import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from types import MappingProxyType

from orchestrator.schema.build import Target
from orchestrator.schema.errors import ToolchainError, UnsupportedBuildError
from orchestrator.system.files import tools_dir
from orchestrator.system.operation import once_an_operation
from orchestrator.toolchain import inputs
from orchestrator.toolchain.cache import RefusedError, cached, digest
from orchestrator.toolchain.flags.words import Option, linker_words, options_in, words_of
from orchestrator.toolchain.host import cpu_identity
from orchestrator.toolchain.link import glibc
from orchestrator.toolchain.stages import run_stage

GLIBC = (2, 28)
MACOS = "11.0"

_C_FLAGS = ("-O2", "-Wall", "-Wextra", "-Werror", "-g0", "-fno-sanitize=all", "-fPIC")
# The first link for a target builds its libc, which takes minutes on a small controller.
LINK_DEADLINE_S = 1800.0

_INPUT, _OUTPUT = "orch-input.o", "orch-output"
_EMPTY, _FAST_MATH = (Path(__file__).parent / "link" / name for name in ("empty.c", "fast_math.c"))
_IS_IMPLIED = re.compile(
    r"-l(c|m|pthread|dl|rt|util|resolv)|-(pthread|s|no-pie|ffast-math)"
    # These are for link-time optimisation, which has been done by then.
    r"|-Wl,--?(mllvm[,=]|plugin-opt=|lto-)[^,]+"
)
_FOR_LLD = re.compile(r"[^-].*|-l(?!c\+\+(abi)?$|unwind$).*|-[LT].*|-Wl,.*|-(Xlinker|[uez]|rpath)")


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
    own = [*(flag for flag in flags if flag.startswith(link_only)), *link_flags]
    command = link_command([*map(str, objects), *own], "program", target)

    def link(folder: Path) -> Iterable[Path]:
        try:
            _zig("Linking", command[1:], folder, LINK_DEADLINE_S)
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


def link_command(arguments: Sequence[str], output: str, target: Target) -> list[str]:
    """Returns the command for a link. `arguments` are objects and flags, as clang takes them.

    `zig cc` drops many of the linker's flags, so for Linux it is only asked how it would run lld.
    """
    options = options_in(arguments)
    flushes = ("-ffast-math",) in options
    options = [each for each in options if not is_implied("".join(each))]
    is_static = ("-static",) in options
    if target.os == "macos":
        if is_static:
            raise UnsupportedBuildError("macOS has no static executables. Leave out -static.")
        return [str(zig_path()), "cc", *_link_options(target), *words_of(options), "-o", output]
    modes = [each for each in options if not _FOR_LLD.fullmatch(each[0]) and each != ("-static",)]
    given = linker_words(words_of(each for each in options if _FOR_LLD.fullmatch(each[0])))
    if flushes:
        given.append(str(compile_c(_FAST_MATH, target)))
    makes_glibc_static = is_static and target.libc == "glibc" and ("-shared",) not in modes
    if makes_glibc_static:
        # glibc's own archive unwinds stacks. As with clang, -static outranks -pie.
        modes = [*(each for each in modes if each != ("-pie",)), ("-lunwind",)]
    command = _lld_command((target, tuple(dict.fromkeys(modes))))
    if makes_glibc_static:
        command = glibc.made_static(command, target)
    filled = {_INPUT: given, _OUTPUT: [output]}
    return [str(zig_path()), *(each for word in command for each in filled.get(word, [word]))]


def is_implied(flag: str) -> bool:
    """Whether the linker has no use for a flag, as for a part of the C library."""
    return bool(_IS_IMPLIED.fullmatch(flag))


@once_an_operation
def _lld_command(order: tuple[Target, tuple[Option, ...]]) -> list[str]:
    """Returns how zig runs lld on _INPUT under these flags. It builds the libraries for that."""
    target, modes = order
    arguments = ["cc", *_link_options(target), _INPUT, *words_of(modes), "-lm", "-o", _OUTPUT]

    def ask(folder: Path) -> list[Path]:
        shutil.copyfile(compile_c(_EMPTY, target), folder / _INPUT)
        printed = _zig("Linking", arguments, folder, LINK_DEADLINE_S, ZIG_VERBOSE_LINK="1")
        # zig does not quote its libraries' paths, which may have spaces.
        line = re.findall(rf"^ld\.lld .* {_INPUT}\b.*", printed, re.MULTILINE)[-1]
        home = str(tools_dir())
        words = [word.replace("\0", home) for word in line.replace(home, "\0").split()]
        (folder / "command.json").write_text(json.dumps(words))
        return [Path(word) for word in words if word.startswith(home)]

    answer = cached("link", [zig_version(), str(tools_dir()), arguments], ask) / "command.json"
    command: list[str] = json.loads(answer.read_text())
    return glibc.with_glibcs_functions(command) if target.libc == "glibc" else command


def _link_options(target: Target) -> list[str]:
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
    stage: str, arguments: Sequence[str | Path], folder: Path, deadline_s: float = 300.0, **env: str
) -> str:
    scratch = folder / "zig-cache"
    command = [zig_path(), *arguments]
    printed = run_stage(
        stage, command, folder, env=zig_environment(scratch) | env, deadline_s=deadline_s
    )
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

"""zig, which compiles our own C for every target, and has their C libraries."""

import importlib.metadata
import importlib.util
import shutil
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from types import MappingProxyType

from orchestrator.schema.build import Target
from orchestrator.schema.errors import ToolchainError
from orchestrator.system.files import tools_dir
from orchestrator.toolchain import inputs
from orchestrator.toolchain.cache import cached
from orchestrator.toolchain.host import cpu_identity
from orchestrator.toolchain.stages import run_stage

GLIBC = (2, 28)
MACOS = "11.0"

_C_FLAGS = ("-O2", "-Wall", "-Wextra", "-Werror", "-g0", "-fno-sanitize=all", "-fPIC")


@cache
def zig_version() -> str:
    return importlib.metadata.version("ziglang")


def compile_c(
    source: Path,
    target: Target,
    *,
    flags: Sequence[str] = (),
    headers: Mapping[str, str] = MappingProxyType({}),
    cpu: str | None = None,
) -> Path:
    """Compiles for the baseline CPU, or for `cpu`. `headers` are generated ones, name to text."""
    source = source.absolute()
    options = [*target_flags(target, cpu), *_C_FLAGS, "-I.", *flags]

    def make(folder: Path) -> list[Path]:
        for name, text in headers.items():
            (folder / name).write_text(text, encoding="utf-8")
        paths = [f"-ffile-prefix-map={source.parent}=.", *inputs.LIST_HEADERS]
        printed = run_zig(
            f"Compiling {source.name}",
            ["cc", *options, *paths, "-c", source, "-o", "object.o"],
            folder,
        )
        return [*inputs.headers(folder, printed, flags), *inputs.named_in(flags)]

    machine = cpu_identity() if cpu == "native" else None
    key = [zig_version(), options, machine, str(source), dict(headers)]
    return cached("cc", key, make) / "object.o"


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


def target_flags(target: Target, cpu: str | None) -> list[str]:
    if target.os == "macos":
        system = f"macos.{MACOS}"
    else:
        system = "linux-musl" if target.libc == "musl" else f"linux-gnu.{GLIBC[0]}.{GLIBC[1]}"
    model = "baseline" if cpu in (None, "generic") else str(cpu).replace("-", "_")
    return ["-target", f"{target.arch}-{system}", f"-mcpu={model}"]


def run_zig(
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

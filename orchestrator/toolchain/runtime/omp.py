"""Which OpenMP runtime code runs on: its compiler's, or ours where no real one can be had."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from orchestrator.schema.build import Library, Target
from orchestrator.schema.errors import BuildError, MissingLibraryError, ToolchainError
from orchestrator.system.executables import platform_of
from orchestrator.system.operation import once_an_operation
from orchestrator.toolchain.compile.setting import Setting
from orchestrator.toolchain.conda.prefixes import CONDA_PLATFORMS, NotOfferedError
from orchestrator.toolchain.cpus import triple_of
from orchestrator.toolchain.runtime import debian
from orchestrator.toolchain.runtime.packages import (
    CONDA_FORGE,
    gcc_version,
    has_glibc,
    llvm_version,
    major_of,
    nearest,
)
from orchestrator.toolchain.runtime.supplied import RUNTIME, Supplied, travelling
from orchestrator.toolchain.zig import compile_c

OURS = Library(name="miniomp", origin="orch")
NAMES = ("libomp", "libgomp", OURS.name)

_OUR_HEADERS = RUNTIME / "include"
_SYMBOL = re.compile(r"(__kmpc|kmpc?|GOMP|omp)_")


class Runtime(NamedTuple):
    library: Library
    file: Path
    headers: Path


def is_called(needed: Collection[str]) -> bool:
    return any(map(_SYMBOL.match, needed))


def header_flags(setting: Setting, flags: Sequence[str]) -> list[str]:
    """Returns the flags that find omp.h. Only OpenMP code has anything downloaded for it."""
    switches = [flag for flag in flags if re.fullmatch(r"-f(no-)?openmp(=.*)?", flag)]
    _refuse_serial_build(setting, switches)
    if setting.target.libc == "musl":
        return [f"-isystem{_OUR_HEADERS}"]
    if gcc_version(setting) and has_glibc(setting.target):
        return []  # libgomp's is among gcc's own.
    if switches and switches[-1] != "-fno-openmp":
        return [f"-isystem{_libomp(setting).headers}"]
    # Ours has libomp's types, so that code which only calls omp_get_wtime or a lock suits both.
    return [f"-idirafter{_OUR_HEADERS}"]


def supplied(setting: Setting, needed: Collection[str], flags: Sequence[str]) -> Supplied:
    """Returns the runtime for code that calls one. `flags` are the link's."""
    _refuse_serial_build(setting, flags)
    target = setting.target
    if target.libc == "musl":
        return ours(target)
    if static := next((f for f in flags if f in ("-static", "-static-pie", "-static-openmp")), ""):
        raise BuildError(
            f"{static}: libomp and libgomp are to be had only as shared libraries. Leave the flag "
            "out: the runtime travels with the executable, so the device needs nothing installed."
        )
    if _takes_libgomp(setting, needed, flags):
        return travelling(*_libgomp(setting), target)
    runtime = _libomp(setting)
    return travelling(runtime.library, runtime.file, target)


def ours(target: Target) -> Supplied:
    return Supplied(tuple(map(str, _our_objects(target))), libraries=(OURS,))


@once_an_operation
def _our_objects(target: Target) -> list[Path]:
    return [compile_c(source, target) for source in sorted(RUNTIME.glob("openmp/*.c"))]


def note_on(library: Library) -> str:
    if library == OURS:
        return "OpenMP runs on orch's own small runtime: libomp and libgomp do not serve musl."
    if library.origin == debian.ORIGIN:
        return (
            f"OpenMP runs on {library.label}, since the conda channel has none for this device. "
            f"It needs glibc {debian.GLIBC}."
        )
    return f"OpenMP runs on {library.label}."


def _refuse_serial_build(setting: Setting, flags: Sequence[str]) -> None:
    if "-fopenmp=libgomp" in flags and not gcc_version(setting):
        raise BuildError(
            "-fopenmp=libgomp: clang makes no code for libgomp, and would ignore every OpenMP "
            "directive. Use -fopenmp, or a variant with `cc: gcc`."
        )


def _takes_libgomp(setting: Setting, needed: Collection[str], flags: Sequence[str]) -> bool:
    """libomp serves the code of both compilers, and libgomp only that of gcc."""
    if not has_glibc(setting.target) or any(re.match("_*kmp", name) for name in needed):
        return False
    if {"-lomp", "-liomp5", "-fopenmp=libomp", "-fopenmp=libiomp5"} & set(flags):
        return False
    return "-lgomp" in flags or gcc_version(setting) is not None


def _libgomp(setting: Setting) -> tuple[Library, Path]:
    """The copy that came with gcc needs the controller's glibc, which a device may not have."""
    platform = CONDA_PLATFORMS[setting.target.platform]
    try:
        package = nearest("libgomp", platform, ["libgomp"], gcc_version(setting) or "14")
    except ToolchainError as error:
        raise MissingLibraryError(f"OpenMP needs its runtime. {error}") from None
    library = Library(name="libgomp", version=package.version, origin=CONDA_FORGE)
    return library, package.folder / "lib" / "libgomp.so.1.0.0"


def _libomp(setting: Setting) -> Runtime:
    try:
        return _installed_libomp(setting) or fetched_libomp(setting.target, llvm_version(setting))
    except ToolchainError as error:
        raise MissingLibraryError(f"OpenMP needs its runtime. {error}") from None


def _installed_libomp(setting: Setting) -> Runtime | None:
    """Returns the libomp that was built or installed with the user's own LLVM, if it has one."""
    cc, target = setting.compiler, setting.target
    program = cc.path if cc and cc.is_clang else setting.llvm.tool("llc")
    lib = program.resolve().parent.parent / "lib"
    headers = [path.parent for path in lib.glob("clang/*/include/omp.h") if path.is_file()]
    folders = (lib / triple_of(target).replace("-linux", "-unknown-linux"), lib)
    for file in (folder / _file_name(target) for folder in folders):
        if headers and platform_of(file) == target.platform:
            origin = "the compiler's own folder"
            library = Library(name="libomp", version=llvm_version(setting), origin=origin)
            return Runtime(library, file, max(headers))
    return None


def fetched_libomp(target: Target, version: str) -> Runtime:
    """Debian's stands in only if the channel answers that it has none, never after a failure."""
    major, origin = major_of(version), debian.ORIGIN
    if has_glibc(target) and debian.is_fetched(target.arch, major):
        package = debian.libomp(target.arch, major)
    else:
        try:
            platform = CONDA_PLATFORMS[target.platform]
            package, origin = nearest("libomp", platform, ["llvm-openmp"], version), CONDA_FORGE
        except NotOfferedError:
            if not (has_glibc(target) and debian.is_at_hand()):
                raise ToolchainError(
                    f"The conda channel has no llvm-openmp for {target.platform}. Name a fuller "
                    "mirror in ORCH_CONDA_CHANNEL, or give --llvm an LLVM that has that libomp."
                ) from None
            package = debian.libomp(target.arch, major)
    library = Library(name="libomp", version=package.version, origin=origin)
    folder = package.folder
    return Runtime(library, folder / "lib" / _file_name(target), folder / "include")


def _file_name(target: Target) -> str:
    return "libomp.dylib" if target.os == "macos" else "libomp.so"

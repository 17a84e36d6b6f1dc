"""Links an object with whichever libraries it calls, so that it needs no list of them."""

import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from orchestrator.schema.build import Build, Library, Target
from orchestrator.schema.errors import BuildError, UnsupportedBuildError
from orchestrator.system.operation import once_an_operation
from orchestrator.toolchain.cache import cached, digest
from orchestrator.toolchain.compile.setting import Setting
from orchestrator.toolchain.zig import build_program, compile_c

RUNTIME = Path(__file__).parent
OPENMP_HEADERS = RUNTIME / "include"

# Names in an object's string table. To find one in its data too would only cost time.
_CXX = re.compile(rb"_Z(N?K?S[taisod]|n[wa]|d[la]|T[VIST]N?(S[t]|10__cxx))|__cxa_|__gxx_|_Unwind_")
_OPENMP = re.compile(rb"__kmpc_|GOMP_|omp_([gs]et|init|in)_")
_BUILTINS = re.compile(rb"__(trunc[sd]fbf2|extendbfsf2|arm_(sme|tpidr2)_)")
_VECTOR_MATH = re.compile(rb"(_ZGV[bcdens][NM][\dx]+[vlu][vlu\d]*_\w+)\0")

LIBRARY_FLAG = re.compile(
    r"-l(omp|gomp|iomp5|stdc\+\+(fs)?|supc\+\+|c\+\+(abi)?|atomic|gcc(_s|_eh)?|mvec)"
    r"|--?stdlib=.*|-f(no-)?openmp(=.*)?|-static-(libstdc\+\+|libgcc|openmp)"
)
"""Matches in full the flags of a link that `supplied_for` stands in for. zig must not see them."""


@dataclass(frozen=True)
class Supplied:
    """The libraries of one link."""

    arguments: tuple[str, ...] = ()
    """For `zig cc`, after the inputs."""
    files: Mapping[str, Path] = field(default_factory=dict)
    """What must lie beside the executable, by name."""
    libraries: tuple[Library, ...] = ()


def supplied_for(setting: Setting, inputs: Sequence[Path], flags: Sequence[str]) -> Supplied:
    """Returns the libraries that these objects and archives call. `flags` are the link's."""
    content, target = b"".join(path.read_bytes() for path in inputs), setting.target
    arguments = [str(builtins_object(target))]
    if _OPENMP.search(content):
        arguments += map(str, openmp_objects(target))
    if _CXX.search(content):
        arguments.append("-lc++")
    return Supplied(tuple(arguments))


def with_libraries(build: Build, libraries: Iterable[Library]) -> Build:
    """Returns the record with the libraries that were linked."""
    return build.model_copy(update={"libraries": tuple(dict.fromkeys(libraries))})


def link_with_runtime(first: Sequence[Path], code: Path, target: Target) -> Path:
    """Links an executable from `first`, `code` and the libraries that `code` calls.

    `first` are our own objects, which need the C library alone.
    """
    content = code.read_bytes()
    after = [
        *(openmp_objects(target) if _OPENMP.search(content) else ()),
        *([builtins_object(target)] if _BUILTINS.search(content) else ()),
    ]
    if names := _VECTOR_MATH.findall(content):
        after.append(_vector_math(sorted({name.decode() for name in names}), target))
    flags = ["-lc++"] if _CXX.search(content) else []
    try:
        return build_program([*first, code, *after], target, flags=flags)
    except BuildError as error:
        raise BuildError(with_link_advice(str(error))) from None


def with_link_advice(message: str) -> str:
    if re.search(r"undefined symbol: _*(kmpc|GOMP|omp)_", message):
        return (
            f"{message}\norch's OpenMP has parallel regions, loops, sections, reductions and "
            "locks, but no tasks, `ordered` or offloading. Do without, or use `threads: own`."
        )
    if re.search(r"undefined symbol: .*(std::(?!__1)|__gnu_cxx)", message):
        return f"{message}\norch links with libc++. Build that code with it, and not libstdc++."
    return message


def uses_openmp(code: Path) -> bool:
    return bool(_OPENMP.search(code.read_bytes()))


@once_an_operation
def openmp_objects(target: Target) -> list[Path]:
    return [compile_c(source, target) for source in sorted(RUNTIME.glob("openmp/*.c"))]


@once_an_operation
def builtins_object(target: Target) -> Path:
    return compile_c(RUNTIME / "builtins.c", target)


def _vector_math(names: Iterable[str], target: Target) -> Path:
    """Returns a stub of libmvec for the linker. zig has none, and the device's glibc has it."""
    if target.libc != "glibc":
        raise UnsupportedBuildError(
            "It calls libmvec, which only glibc has. Leave out -fveclib for this device."
        )
    header = {"names.h": "".join(f"void {name}(void) {{}}\n" for name in names)}
    empty = compile_c(RUNTIME / "stand_in.c", target, headers=header)
    library = build_program([empty], target, flags=["-shared", "-Wl,-soname,libmvec.so.1"])

    def name_it(folder: Path) -> None:
        shutil.copyfile(library, folder / "libmvec.so")

    return cached("link", ["libmvec", digest(library)], name_it) / "libmvec.so"

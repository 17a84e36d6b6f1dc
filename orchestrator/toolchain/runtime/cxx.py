"""The C++ library: libc++ under clang, and libstdc++ under gcc or where it is asked for.

Both are linked statically, as a rule. libstdc++ is conda-forge's, which is built for an old glibc.
"""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from orchestrator.schema.build import Library, Target
from orchestrator.schema.errors import (
    BuildError,
    MissingLibraryError,
    ToolchainError,
    UnsupportedBuildError,
)
from orchestrator.system.files import tools_dir
from orchestrator.system.operation import once_an_operation
from orchestrator.toolchain.compile.setting import Setting
from orchestrator.toolchain.conda.prefixes import CONDA_PLATFORMS
from orchestrator.toolchain.link.command import link_command
from orchestrator.toolchain.link.editing import ElfSymbol, with_symbols_edited
from orchestrator.toolchain.link.linking import build_program
from orchestrator.toolchain.runtime.packages import (
    CONDA_FORGE,
    Package,
    gcc_version,
    has_glibc,
    llvm_version,
    major_of,
    nearest,
)
from orchestrator.toolchain.runtime.supplied import RUNTIME, Supplied, travelling
from orchestrator.toolchain.runtime.symbols import Symbols, symbols_of

LIBCXX, LIBSTDCXX = "libc++", "libstdc++"
ZIG_LIBCXX = 22
"""The version that zig builds. It serves the headers of any version up to its own."""

_LIBCXX_FOR_GCC = "17.0.6"
# For the oldest LLVM of each range, a libstdc++ of its time.
_LIBSTDCXX_FOR_LLVM = ((21, "15.2"), (19, "14.2"), (16, "13.3"), (0, "11.4"))
_ADAPTERS = RUNTIME / "include"

_STDLIB = re.compile("--?stdlib=(.*)")
_IN_STD = r"_Z(T[VISTCh]\w*?|GV)?Z?N?[KVRO]*"
_OF_EITHER = re.compile(
    rf"{_IN_STD}(S[taisodb]|10__cxxabiv1|9__gnu_cxx)|_Z(n[wa]|d[la]|T[IS]P?K?(D?[a-z])$)"
    r"|__cxa_(?!atexit|finalize|thread_atexit_impl)|__gxx_|__dynamic_cast"
)
_OF_LIBCXX = re.compile(r"_Z.*St(3__1|13exception_ptr)")
_IN_PLAIN_STD = re.compile(rf"{_IN_STD}(S[aisodb]|St(?!3__1)|9__gnu_cxx)|_Z.*(St7__|B5)cxx11")
# What libc++ too declares outside its own inline namespace.
_COMMON = re.compile(
    rf"{_IN_STD}St\d+(\w*exception|bad_|\w+_error(?!PKc|i$)|invalid_argument|out_of_range"
    r"|type_info|nothrow|\w*terminate|\w*unexpected|[gs]et_new_handler|__throw_bad_allocv"
    r"|experimental)"
)


def is_called(needed: Collection[str]) -> bool:
    return any(map(_OF_EITHER.match, needed))


def header_flags(setting: Setting, flags: Sequence[str]) -> list[str]:
    """Returns the flags that find the C++ headers. `flags` are those of the compilation."""
    if _chosen(setting, flags) == LIBCXX:
        folders = [_libcxx_headers(setting).folder / "include" / "c++" / "v1"]
        if setting.target.libc == "musl":
            folders.insert(0, _ADAPTERS / "libcxx_on_musl")
    else:
        folders = [_ADAPTERS / "libstdcxx", *_libstdcxx_headers(setting)]
    found = ["-nostdinc++", *(f"-isystem{folder}" for folder in folders)]
    if setting.target.os == "macos":
        # The library is linked in, so what the oldest macOS's own lacks does not matter.
        found.append("-D_LIBCPP_DISABLE_AVAILABILITY")
    if any(map(_STDLIB.fullmatch, flags)):
        # It has taken effect here, so clang finds no use for it.
        found.append("-Wno-unused-command-line-argument")
    return found


def supplied(
    setting: Setting, inputs: Sequence[Path], symbols: Symbols, flags: Sequence[str]
) -> Supplied:
    """Returns the library that the inputs were compiled for. `flags` are the link's."""
    gnu_only = _needed_of_libstdcxx(symbols)
    llvm_only = min(filter(_OF_LIBCXX.match, symbols.needed), default=None)
    if gnu_only and llvm_only and has_glibc(setting.target):
        raise BuildError(
            f"Some of its code was built against libstdc++, and needs {gnu_only}; some against "
            f"libc++, and needs {llvm_only}. Build all against one: -stdlib=libstdc++ or "
            "`libs: [stdc++]` chooses that for its sources."
        )
    is_for_libcxx = any(map(_OF_LIBCXX.match, symbols.needed | symbols.defined))
    if gnu_only:
        _require_glibc(setting.target, f"It has code that was built against libstdc++ ({gnu_only})")
    elif is_for_libcxx or _chosen(setting, flags) == LIBCXX:
        return _libcxx(setting)
    package = _libstdcxx(setting.target, _libstdcxx_version(setting))
    # A library serves the code of older compilers, but not that of newer ones.
    if (newest := max(map(_gcc_major_in, inputs))) > major_of(package.version):
        package = _libstdcxx(setting.target, str(newest))
    return _linked_with(package, setting.target)


def with_shared_libcxx(supplied: Supplied, target: Target) -> Supplied:
    """Returns the libraries for a link that makes or uses a shared library of the project's.

    With a libc++ of its own in each, one would not know the other's exceptions or streams. The
    copies of libstdc++ need no help: the loader joins them.
    """
    if "-lc++" not in supplied.arguments or not has_glibc(target):
        return supplied
    library = next(each for each in supplied.libraries if each.name == LIBCXX)
    others = Supplied(
        tuple(each for each in supplied.arguments if each != "-lc++"),
        supplied.files,
        tuple(each for each in supplied.libraries if each != library),
    )
    return others + travelling(library, _shared_libcxx(target), target)


@once_an_operation
def _shared_libcxx(target: Target) -> Path:
    """zig builds libc++ only as archives, whose symbols are hidden."""

    def edit(symbol: ElfSymbol) -> ElfSymbol:
        return symbol if re.match(r"__dso_handle|DW\.ref\.", symbol.name) else symbol.exported()

    paths = map(Path, link_command(["-shared", "-lc++"], "library", target))
    archives = [path for path in paths if path.name in ("libc++.a", "libc++abi.a", "libunwind.a")]
    whole = (str(with_symbols_edited(archive, edit, "exported")) for archive in archives)
    flags = ["-shared", "-Wl,-soname,liborch-c++.so,-Bsymbolic,--allow-multiple-definition"]
    flags += ["-Wl,--whole-archive", *whole, "-Wl,--no-whole-archive"]
    return build_program([], target, link_flags=flags)


def supplied_again(libraries: Sequence[Library], target: Target) -> Supplied:
    """Returns the library that a stored build names. One that names none had libc++."""
    version = next((each.version for each in libraries if each.name == LIBSTDCXX), None)
    if not version:
        return Supplied(("-lc++",))
    for prefix in sorted(tools_dir().glob("libstdcxx-devel-*")):
        if _home(package := Package(prefix, version), target).is_dir():
            return _linked_with(package, target)
    if (package := _libstdcxx(target, version)).version != version:
        raise BuildError(f"It was linked with libstdc++ {version}, which the channel lacks.")
    return _linked_with(package, target)


def _chosen(setting: Setting, flags: Sequence[str]) -> str:
    """Returns the library that the setting's own sources are compiled for."""
    target = setting.target
    if named := [found[1] for flag in flags if (found := _STDLIB.fullmatch(flag))]:
        if named[-1] == LIBSTDCXX:
            _require_glibc(target, "It asks for -stdlib=libstdc++")
        if named[-1] in (LIBCXX, LIBSTDCXX):
            return named[-1]
        if named[-1] != "platform":
            raise BuildError(f"-stdlib={named[-1]}: give {LIBCXX} or {LIBSTDCXX}.")
    if not has_glibc(target):
        return LIBCXX
    archives = symbols_of(map(Path, target.own(setting.flags.archives)))
    if _needed_of_libstdcxx(archives):
        return LIBSTDCXX
    if any(map(_OF_LIBCXX.match, archives.needed)):
        return LIBCXX
    if in_libs := target.own(setting.flags.cxx_library):
        return in_libs[-1]
    return LIBSTDCXX if gcc_version(setting) or "-lstdc++" in flags else LIBCXX


def _needed_of_libstdcxx(symbols: Symbols) -> str | None:
    """Returns a symbol that only libstdc++ has, if any is needed."""
    own = (n for n in symbols.needed if _IN_PLAIN_STD.match(n) and not _OF_LIBCXX.match(n))
    return min((name for name in own if "cxx11" in name or not _COMMON.match(name)), default=None)


def _require_glibc(target: Target, why: str) -> None:
    if not has_glibc(target):
        raise UnsupportedBuildError(
            f"{why}, and orch has that only for Linux with glibc. Build it against libc++."
        )


def _libcxx(setting: Setting) -> Supplied:
    version = _libcxx_headers(setting).version
    origin = f"{CONDA_FORGE}'s headers and zig's library"
    return Supplied(("-lc++",), libraries=(Library(name=LIBCXX, version=version, origin=origin),))


def _libcxx_headers(setting: Setting) -> Package:
    """The package for one platform serves all. That for macOS would refuse a Linux target."""
    version = _LIBCXX_FOR_GCC if gcc_version(setting) else llvm_version(setting)
    try:
        return nearest("libcxx", "@linux-64", ["libcxx-devel"], version, below=ZIG_LIBCXX + 1)
    except ToolchainError as error:
        raise MissingLibraryError(f"C++ needs the standard library's headers. {error}") from None


def _libstdcxx_headers(setting: Setting) -> list[Path]:
    """gcc takes only those of its own version, so it keeps the ones that it came with."""
    if setting.compiler and gcc_version(setting):
        search_list = setting.compiler.ask("-x", "c++", "-fsyntax-only", "-v", "/dev/null")
        folders = re.findall(r"^ (/.*/c\+\+(?:/.*)?)$", search_list, re.MULTILINE)
        if own := [Path(folder).resolve() for folder in folders if Path(folder).is_dir()]:
            return own
        raise BuildError(f"{setting.compiler.path.name} has no C++ headers. Install its g++.")
    target = setting.target
    package = _libstdcxx(target, _libstdcxx_version(setting))
    folder = _home(package, target) / "include" / "c++"
    if not folder.is_dir():  # Older packages have them here.
        folder = package.folder / _triple(target) / "include" / "c++" / package.version
    return [folder, folder / _triple(target), folder / "backward"]


def _libstdcxx_version(setting: Setting) -> str:
    major = major_of(llvm_version(setting))
    return gcc_version(setting) or next(v for oldest, v in _LIBSTDCXX_FOR_LLVM if major >= oldest)


def _libstdcxx(target: Target, version: str) -> Package:
    platform = CONDA_PLATFORMS[target.platform]
    packages = [f"{name}-devel_{platform.removeprefix('@')}" for name in ("libstdcxx", "libgcc")]
    try:
        return nearest("libstdcxx-devel", platform, packages, version)
    except ToolchainError as error:
        raise MissingLibraryError(f"It needs libstdc++. {error}") from None


def _linked_with(package: Package, target: Target) -> Supplied:
    home = _home(package, target)
    # `exp` and `fs` hold what is experimental, and `eh` unwinds the stack for an exception.
    names = ("libstdc++.a", "libstdc++exp.a", "libstdc++fs.a", "libgcc_eh.a", "libgcc.a")
    archives = tuple(str(home / name) for name in names if (home / name).is_file())
    library = Library(name=LIBSTDCXX, version=package.version, origin=CONDA_FORGE)
    return Supplied(archives, libraries=(library,))


def _home(package: Package, target: Target) -> Path:
    return package.folder / "lib" / "gcc" / _triple(target) / package.version


def _triple(target: Target) -> str:
    return f"{target.arch}-conda-linux-gnu"


def _gcc_major_in(path: Path) -> int:
    """Returns the newest gcc that signed an object in this file, or 0."""
    return max(map(int, re.findall(rb"GCC: \([^\0]*?\) (\d+)\.", path.read_bytes())), default=0)

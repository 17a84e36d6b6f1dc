"""The headers that a source is compiled with: those of the libraries that it is linked with."""

from collections.abc import Sequence
from pathlib import Path

from orchestrator.schema.errors import BuildError, ToolchainError
from orchestrator.schema.kernel import Language
from orchestrator.toolchain.compile.setting import Setting
from orchestrator.toolchain.conda import prefixes as conda
from orchestrator.toolchain.runtime.libraries import OPENMP_HEADERS
from orchestrator.toolchain.zig import libc_flags

# zig's own headers need a newer compiler. The library that it builds has the same stable ABI.
CXX_HEADERS = ("libcxx", ["libcxx-devel=17.0.6"])


def header_flags(setting: Setting, language: Language, code_flags: Sequence[str]) -> list[str]:
    """Returns the flags that replace the compiler's own headers, so that all have the same.

    `code_flags` are the flags that the source is compiled with.
    """
    cc = setting.compiler_of(language)
    flags = [f"-I{folder}" for folder in setting.flags.include_dirs]
    if language == "c++":
        flags += ["-nostdinc++", f"-isystem{_cxx_headers()}"]
        if setting.target.libc == "musl":
            flags.append("-D_LIBCPP_HAS_MUSL_LIBC")
    flags.append(f"-isystem{OPENMP_HEADERS}")
    if cc and not cc.is_clang:
        flags += ["-nostdinc", f"-isystem{cc.ask('-print-file-name=include')}"]
        flags += ["-U_FORTIFY_SOURCE", "-fdiagnostics-color=never"]
    else:
        flags += ["-nostdlibinc", "-fno-color-diagnostics", "-fdebug-compilation-dir=."]
        if not cc and setting.llvm.major >= 16:
            flags.append("--no-default-config")
        if language == "c++" and setting.target.os == "macos":
            # Under C++20, Apple's math.h would ask float.h for INFINITY, which clang 17's lacks.
            flags += ["-Xclang", "-fno-cxx-modules"]
    return [*flags, *libc_flags(setting.target)]


def _cxx_headers() -> Path:
    try:
        return conda.install(*CXX_HEADERS) / "include" / "c++" / "v1"
    except ToolchainError as error:
        raise BuildError(f"C++ needs the standard library's headers. {error}") from None

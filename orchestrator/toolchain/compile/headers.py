"""The headers that a source is compiled with: those of the libraries that it is linked with."""

from collections.abc import Sequence

from orchestrator.schema.kernel import Language
from orchestrator.toolchain.compile.setting import Setting
from orchestrator.toolchain.runtime import cxx, omp
from orchestrator.toolchain.zig import libc_flags


def header_flags(setting: Setting, language: Language, code_flags: Sequence[str]) -> list[str]:
    """Returns the flags that put the device's headers in place of the controller's.

    `code_flags` are the flags that the source is compiled with.
    """
    cc = setting.compiler_of(language)
    flags = [f"-I{folder}" for folder in setting.flags.include_dirs]
    if language == "c++":
        flags += cxx.header_flags(setting, code_flags)
    if language != "asm":
        flags += omp.header_flags(setting, code_flags)
    if cc and not cc.is_clang:
        flags += ["-nostdinc", f"-isystem{cc.ask('-print-file-name=include')}"]
        flags.append("-fdiagnostics-color=never")
    else:
        flags += ["-nostdlibinc", "-fno-color-diagnostics", "-fdebug-compilation-dir=."]
        if not cc and setting.llvm.major >= 16:
            flags.append("--no-default-config")
        if language == "c++" and setting.target.os == "macos":
            # Under C++20, Apple's math.h would ask float.h for INFINITY, which clang 17's lacks.
            flags += ["-Xclang", "-fno-cxx-modules"]
    return [*flags, *libc_flags(setting.target)]

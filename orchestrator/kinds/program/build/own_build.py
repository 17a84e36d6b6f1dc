"""Runs a program's own make or CMake, in a copy of its folder and with our cross compilers."""

import json
import os
import shlex
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path

from orchestrator.schema.build import ANY_PLATFORM
from orchestrator.schema.errors import BuildError
from orchestrator.schema.kernel import Language
from orchestrator.schema.program import Program
from orchestrator.system.executables import platform_of
from orchestrator.toolchain.cache import cached, copy_checked, digest
from orchestrator.toolchain.compile.clang import (
    compiler_flags,
    header_flags,
    runnable,
    with_macro_advice,
)
from orchestrator.toolchain.compile.setting import Setting
from orchestrator.toolchain.runtime.libraries import (
    builtins_object,
    openmp_objects,
    with_link_advice,
)
from orchestrator.toolchain.stages import run_stage
from orchestrator.toolchain.zig import (
    LINK_DEADLINE_S,
    link_options,
    zig_environment,
    zig_path,
    zig_version,
)

_DRIVER = Path(__file__).with_name("driver.py")
_TOOLCHAIN = Path(__file__).with_name("toolchain.cmake")
_LANGUAGES: tuple[Language, ...] = ("c", "c++", "asm")
_CXX_SUFFIXES = (".cc", ".cpp", ".cxx", ".C", ".c++")
_WORK, _TOOLS, _OUT, _USED = ".work", ".tools", ".out", "used"


def run_own_build(program: Program, setting: Setting) -> tuple[str, dict[str, Path]]:
    """The executable's name, and every file that the build left in OUT."""
    has_cxx = any(name.endswith(_CXX_SUFFIXES) for name in program.build_files)
    has_cxx |= any(name.endswith("CMakeLists.txt") for name in program.build_files)
    plan = _plan(setting, has_cxx)

    def make(folder: Path) -> Iterable[Path]:
        work, tools, out = (folder / name for name in (_WORK, _TOOLS, _OUT))
        for name, file in program.build_files.items():
            (work / name).parent.mkdir(parents=True, exist_ok=True)
            copy_checked(file, work / name)
        for each in (work, tools, out):
            each.mkdir(exist_ok=True)
        env = _lay_out_tools(tools, plan, setting) | {"OUT": str(out)}
        try:
            command = ["/bin/sh", "-ec", str(program.build)]
            run_stage("Its build", command, work, env=env, deadline_s=LINK_DEADLINE_S)
        except BuildError as error:
            message = str(error).replace(f"{work}/", "").replace(f"{tools}/", "")
            raise BuildError(with_link_advice(with_macro_advice(message, setting))) from None
        _collect(program, setting, folder)
        for each in (work, tools, out):
            shutil.rmtree(each)
        included = (path for d in setting.flags.include_dirs for path in Path(d).rglob("*"))
        return [*included, *map(Path, setting.target.own(setting.flags.archives))]

    sources = {name: file.sha256 for name, file in program.build_files.items()}
    tools = [setting.llvm.info.digest, setting.compiler and setting.compiler.digest, zig_version()]
    key = [program.build, program.executable, sources, plan, tools, digest(_DRIVER)]
    files = {path.name: path for path in cached("make", [*key, digest(_TOOLCHAIN)], make).iterdir()}
    return _executable(program, files), files


def recorded_flags(setting: Setting) -> dict[str, tuple[str, ...]]:
    """The build's own come before these."""
    front_end = tuple(compiler_flags(setting, "c"))
    if setting.compiler:
        return {"cc": (setting.compiler.version, *front_end)}
    staged = () if setting.variant.skips_opt else ("opt", "llc")
    return {"clang": front_end, **{tool: tuple(setting.staged_flags(tool)) for tool in staged}}


def _plan(setting: Setting, has_cxx: bool) -> dict[str, object]:
    """What driver.py goes by."""
    llvm, target, other = setting.llvm, setting.target, setting.compiler
    compilers = {
        language: {
            "program": str(other.path if other and language != "asm" else llvm.tool("clang")),
            "flags": runnable(setting, compiler_flags(setting, language)),
            "headers": header_flags(setting, language if has_cxx else "c"),
        }
        for language in _LANGUAGES
    }
    staged = () if setting.variant.skips_opt else ("opt", "llc")
    libraries = [
        *target.own(setting.flags.archives),
        *openmp_objects(target),
        builtins_object(target),
    ]
    return {
        "compilers": compilers,
        "stages": [[str(llvm.tool(tool)), *setting.staged_flags(tool)] for tool in staged],
        "linker": [str(zig_path()), "cc", *link_options(target)],
        "libraries": [*map(str, libraries), "-lm"],
    }


def _lay_out_tools(tools: Path, plan: dict[str, object], setting: Setting) -> dict[str, str]:
    """Returns the build's environment."""
    (tools / "plan.json").write_text(json.dumps(plan))
    driver = [sys.executable, "-I", "-S", str(_DRIVER), str(tools)]
    commands = {
        "CC": ("orch-cc", [*driver, "c"]),
        "CXX": ("orch-c++", [*driver, "c++"]),
        "AR": ("orch-ar", [str(zig_path()), "ar"]),
        "RANLIB": ("orch-ranlib", [str(zig_path()), "ranlib"]),
    }
    for name, words in commands.values():
        (tools / name).write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
        (tools / name).chmod(0o755)
    # By name and not by path, which may have a space that a Makefile would not survive.
    names = {variable: name for variable, (name, _) in commands.items()}
    own = setting.variant.clang or setting.variant.cflags or setting.variant.opt
    level = next((flag for flag in reversed(own) if flag.startswith("-O")), "")
    return {
        **zig_environment(tools / "zig-cache"),
        **names,
        "PATH": os.pathsep.join([str(tools), *os.get_exec_path()]),
        # As if on make's command line, where they outrank a Makefile's `CC = gcc`.
        "MAKEFLAGS": " ".join(f"{variable}={name}" for variable, name in names.items()),
        **dict.fromkeys(("CFLAGS", "CXXFLAGS"), level),
        **dict.fromkeys(("CPPFLAGS", "LDFLAGS"), ""),
        "CMAKE_TOOLCHAIN_FILE": str(_TOOLCHAIN),
        "CMAKE_BUILD_PARALLEL_LEVEL": str(os.cpu_count() or 1),
        "ORCH_TOOLS": str(tools),
        "ORCH_PLATFORM": setting.target.platform,
    }


def _collect(program: Program, setting: Setting, folder: Path) -> None:
    """Moves what was built up into `folder`, and sees that it is ours."""
    made = {path.name: path for path in (folder / _OUT).iterdir() if path.is_file()}
    if not made and program.executable and (folder / _WORK / program.executable).is_file():
        made = {Path(program.executable).name: folder / _WORK / program.executable}
    name = _executable(program, made)
    if not (folder / _TOOLS / _USED).exists():
        raise BuildError(
            "Its build called neither $CC nor $CXX, so every variant would be the same code. "
            "Have it use them, or give the executable as `prebuilt`."
        )
    if (platform := platform_of(made[name])) not in (setting.target.platform, ANY_PLATFORM):
        raise BuildError(
            f"Its build made {name} for {platform or 'no known platform'}, and this device is "
            f"{setting.target.platform}. Have it compile and link with $CC or $CXX."
        )
    for name, path in made.items():
        shutil.copy(path, folder / name)


def _executable(program: Program, files: dict[str, Path]) -> str:
    name = Path(program.executable).name if program.executable else None
    if name in files or (name is None and len(files) == 1):
        return name or next(iter(files))
    held = ", ".join(sorted(files)) if files else "nothing"
    raise BuildError(
        f"Its build left {held} in $OUT. Copy the program there, as in cp {name or 'bench'} "
        '"$OUT", and give its name as `executable`.'
    )

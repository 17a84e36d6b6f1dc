"""Runs a program's own make or CMake, in a copy of its folder and with our cross compilers.

A build may read anything: another Makefile, a file that it copies in, a variable, the network. So
it is run every time, in a fresh copy, and what is cached is each compilation, in driver.py.
"""

import json
import os
import shlex
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from orchestrator.kinds.program.build.calls import Call, files_written, included_digests, read_calls
from orchestrator.kinds.program.models import Program
from orchestrator.schema.base import File
from orchestrator.schema.build import ANY_PLATFORM
from orchestrator.schema.errors import BuildError
from orchestrator.schema.kernel import Language
from orchestrator.system.executables import platform_of
from orchestrator.toolchain.cache import cached, copy_checked, digest, hash_of, working_folder
from orchestrator.toolchain.compile.clang import compiler_flags, runnable, with_macro_advice
from orchestrator.toolchain.compile.headers import header_flags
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
_WORK, _TOOLS, _OUT = ".work", ".tools", ".out"
# 1 January 2000. Some archive formats cannot hold 1970.
_FIXED_DATE = "946684800"


class BuildOutput(NamedTuple):
    executable: str
    files: Mapping[str, Path]
    """Every file that the build left in OUT, by name."""
    included_sha256: str | None
    notes: Sequence[str]


def run_own_build(program: Program, setting: Setting) -> BuildOutput:
    has_cxx = any(name.endswith(_CXX_SUFFIXES) for name in program.build_files)
    has_cxx |= any(name.endswith("CMakeLists.txt") for name in program.build_files)
    plan = _plan(setting, has_cxx)
    tools = [setting.llvm.info.digest, setting.compiler and setting.compiler.digest, zig_version()]
    # The sources are not in the key: objects can be reused only if the folder's path stays.
    key = [program.name, program.build, plan, tools, digest(_DRIVER)]
    with working_folder("make", key) as folder:
        root, objects = folder.resolve() / "partial", folder.resolve() / "objects"
        objects.mkdir(exist_ok=True)
        _remove(root)
        try:
            own_files = _copy_sources(program, root)
            calls = _run_command(program, setting, root, {**plan, "objects": str(objects)})
            files = _collect(program, setting, root, calls)
            included = included_digests(calls, root, own_files)
            notes = _notes(calls, root)
        finally:
            _remove(root)
        _drop_unused(objects, calls)
    included |= {digest(Path(path)) for path in setting.target.own(setting.flags.archives)}
    included_sha256 = hash_of(sorted(included)) if included else None
    return BuildOutput(_executable(program, files), files, included_sha256, notes)


def _remove(root: Path) -> None:
    """Removes the build's folder, even if the build made parts of it read-only."""
    for parent, folders, _ in os.walk(root):
        for path in (Path(parent, name) for name in folders):
            if not path.is_symlink():
                path.chmod(0o700)
    shutil.rmtree(root, ignore_errors=True)


def _copy_sources(program: Program, root: Path) -> dict[Path, File]:
    """Makes the build's folders, and returns the program's files by the paths of their copies."""
    for name in (_WORK, _TOOLS, _OUT):
        (root / name).mkdir(parents=True)
    (root / _WORK / program.build_folder).mkdir(parents=True, exist_ok=True)
    copies = {root / _WORK / name: file for name, file in program.build_files.items()}
    for path, file in copies.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        copy_checked(file, path)
    return copies


def _run_command(
    program: Program, setting: Setting, root: Path, plan: Mapping[str, object]
) -> list[Call]:
    """Runs `build`, and returns its calls of our tools."""
    work, tools = root / _WORK, root / _TOOLS
    env = _install_tools(tools, plan, setting) | {"OUT": str(root / _OUT)}
    try:
        command = ["/bin/sh", "-ec", str(program.build)]
        run_stage(
            "Its build", command, work / program.build_folder, env=env, deadline_s=LINK_DEADLINE_S
        )
    except BuildError as error:
        message = str(error).replace(f"{work}/", "").replace(f"{tools}/", "")
        raise BuildError(with_link_advice(with_macro_advice(message, setting))) from None
    return read_calls(tools / "calls")


def recorded_flags(setting: Setting) -> dict[str, tuple[str, ...]]:
    """Returns the flags that the driver adds, by tool. The build's own come before these."""
    front_end = tuple(compiler_flags(setting, "c"))
    if setting.compiler:
        return {"cc": (setting.compiler.version, *front_end)}
    staged = () if setting.variant.skips_opt else ("opt", "llc")
    return {"clang": front_end, **{tool: tuple(setting.staged_flags(tool)) for tool in staged}}


def _plan(setting: Setting, has_cxx: bool) -> dict[str, object]:
    """Returns the tools and flags that driver.py is to use."""
    llvm, target, other = setting.llvm, setting.target, setting.compiler
    compilers = {
        language: {
            "program": str(other.path if other and language != "asm" else llvm.tool("clang")),
            "flags": runnable(setting, compiler_flags(setting, language)),
            "headers": header_flags(
                setting, language if has_cxx else "c", compiler_flags(setting, language)
            ),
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
        "archiver": [str(zig_path()), "ar"],
        "libraries": [*map(str, libraries), "-lm"],
    }


def _install_tools(tools: Path, plan: Mapping[str, object], setting: Setting) -> dict[str, str]:
    """Writes the compilers' wrapper scripts into `tools`, and returns the build's environment."""
    (tools / "calls").mkdir()
    (tools / "plan.json").write_text(json.dumps(plan))
    driver = [sys.executable, "-I", "-S", str(_DRIVER), str(tools)]
    commands = {
        "CC": ("orch-cc", [*driver, "c"]),
        "CXX": ("orch-c++", [*driver, "c++"]),
        "AR": ("orch-ar", [*driver, "ar"]),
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
        # Or `__TIME__` would make other code of the same source on every night.
        "SOURCE_DATE_EPOCH": os.environ.get("SOURCE_DATE_EPOCH", _FIXED_DATE),
        "ORCH_TOOLS": str(tools),
        "ORCH_PLATFORM": setting.target.platform,
    }


def _collect(
    program: Program, setting: Setting, folder: Path, calls: Sequence[Call]
) -> dict[str, Path]:
    """Checks that our compilers made the executable, and returns cached copies of the outputs."""
    made = {path.name: path for path in (folder / _OUT).iterdir() if path.is_file()}
    start = folder / _WORK / program.build_folder
    if not made and program.executable and (start / program.executable).is_file():
        made = {Path(program.executable).name: start / program.executable}
    name = _executable(program, made)
    if not any(call.written for call in calls if call.tool != "ar"):
        raise BuildError(
            "Its build called neither $CC nor $CXX, so every variant would be the same code. "
            "Have it use them, or give the executable as `prebuilt`."
        )
    if (platform := platform_of(made[name])) not in (setting.target.platform, ANY_PLATFORM):
        raise BuildError(
            f"Its build made {name} for {platform or 'no known platform'}, and this device is "
            f"{setting.target.platform}. Have it compile and link with $CC or $CXX."
        )

    def copy(entry: Path) -> None:
        for name, path in made.items():
            shutil.copy(path, entry / name)

    entry = cached("built", {name: digest(path) for name, path in made.items()}, copy)
    return {name: entry / name for name in made}


def _notes(calls: Sequence[Call], root: Path) -> list[str]:
    """Warns of objects that outlive the build, which make would take for up to date."""
    outside = [path for path in files_written(calls) if not path.is_relative_to(root)]
    if not outside:
        return []
    return [
        f"Its build wrote {min(outside)}, outside its folder, where the build of another variant "
        "or night may reuse it. Have it write only in the folder that it starts in."
    ]


def _drop_unused(objects: Path, calls: Sequence[Call]) -> None:
    used = {key for call in calls for key in call.cache_keys}
    for entry in objects.iterdir():
        if entry.name not in used:
            entry.unlink()


def _executable(program: Program, files: dict[str, Path]) -> str:
    name = Path(program.executable).name if program.executable else None
    if name in files or (name is None and len(files) == 1):
        return name or next(iter(files))
    held = ", ".join(sorted(files)) if files else "nothing"
    raise BuildError(
        f"Its build left {held} in $OUT. Copy the program there, as in cp {name or 'bench'} "
        '"$OUT", and give its name as `executable`.'
    )

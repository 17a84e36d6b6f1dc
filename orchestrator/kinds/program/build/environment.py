"""The folders, tools and variables with which make, CMake, Meson and autoconf cross-compile."""

import os
import platform
import re
import shlex
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from orchestrator.schema.build import Target
from orchestrator.schema.errors import UnsupportedBuildError
from orchestrator.system.files import write_atomically
from orchestrator.toolchain.compile.setting import Setting
from orchestrator.toolchain.cpus import triple_of
from orchestrator.toolchain.emulator import qemu_launcher
from orchestrator.toolchain.zig import zig_environment, zig_path

NOT_INHERITED = (
    "CFLAGS",
    "CXXFLAGS",
    "CPPFLAGS",
    "ASFLAGS",
    "LDFLAGS",
    "LIBS",
    "LDLIBS",
    "MAKEFLAGS",
)
"""They are not set either, since even an empty one would replace a project's default."""

_DRIVER = Path(__file__).with_name("driver.py")
_SCRIPTS = Path(__file__).with_name("scripts")
_NAMES = {"CC": "orch-cc", "CXX": "orch-c++", "AR": "orch-ar", "RANLIB": "orch-ranlib"}
_MAKEFILE = re.compile(
    r"(GNU)?[Mm]ake(file|defs|rules|conf)?([.-](?!in$|am$).*)?|.*\.(mk|mak|make)"
)
_ASSIGNMENT = re.compile(
    rf"^[ \t]*(?:export[ \t]+)?({'|'.join(_NAMES)})[ \t]*(\+|:*)=(.*?)(?:#.*)?$", re.MULTILINE
)
# 1 January 2000. Some archive formats cannot hold 1970.
_FIXED_DATE = "946684800"


@dataclass(frozen=True)
class Folders:
    root: Path
    objects: Path
    """The cache, which outlives the others."""

    @property
    def work(self) -> Path:
        return self.root / ".work"

    @property
    def tools(self) -> Path:
        return self.root / ".tools"

    @property
    def out(self) -> Path:
        return self.root / ".out"


def install_tools(folders: Folders, setting: Setting, address: str) -> dict[str, str]:
    """Writes the tools' scripts, and returns the build's variables. `address` is the server's."""
    tools, target, zig = folders.tools, setting.target, str(zig_path())
    driver = [sys.executable, "-I", "-S", str(_DRIVER), address]
    commands = {
        "orch-cc": [*driver, "c"],
        "orch-c++": [*driver, "c++"],
        "orch-ar": [*driver, "ar"],
        "orch-ranlib": [zig, "ranlib"],
        "orch-ld": [zig, "ld64.lld" if target.os == "macos" else "ld.lld"],
        "orch-before-make": [*driver, "make"],
    }
    if _can_run(target):
        commands["orch-run"] = [*driver, "run"]
    # The controller's own may not read the device's objects.
    for name in ("nm", "strip", "objcopy"):
        with suppress(UnsupportedBuildError):
            commands[name] = [str(setting.llvm.tool(f"llvm-{name}"))]
    for name, script in (("make", "make.sh"), ("gmake", "make.sh"), ("meson", "meson.sh")):
        if real := shutil.which(name):
            commands[name] = ["/bin/sh", str(_SCRIPTS / script), os.path.abspath(real)]  # noqa: PTH100
    for name, words in commands.items():
        _write_script(tools / name, words)
    (tools / "meson.ini").write_text(_cross_file(target))
    return {
        **zig_environment(tools / "zig-cache"),
        # By name and not by path, which may have a space that a Makefile would not survive.
        **_NAMES,
        "PATH": os.pathsep.join([str(tools), *os.get_exec_path()]),
        "OUT": str(folders.out),
        "CMAKE_TOOLCHAIN_FILE": str(_SCRIPTS / "toolchain.cmake"),
        "CMAKE_BUILD_PARALLEL_LEVEL": str(os.cpu_count() or 1),
        "CONFIG_SITE": str(_SCRIPTS / "config.site"),
        # configure takes this for its --host.
        "host_alias": f"{target.arch}-apple-darwin" if target.os == "macos" else triple_of(target),
        # A device has none of the controller's libraries. Those in PKG_CONFIG_PATH are still found.
        "PKG_CONFIG_LIBDIR": str(tools),
        # Or `__TIME__` would make other code of the same source on every night.
        "SOURCE_DATE_EPOCH": os.environ.get("SOURCE_DATE_EPOCH", _FIXED_DATE),
        "ORCH_TOOLS": str(tools),
        "ORCH_PLATFORM": target.platform,
    }


def launcher_for(target: Target) -> Sequence[str]:
    """Returns the words before an executable of the device's that the build runs here."""
    return () if _is_native(target) else qemu_launcher(None)


def prepare_make(folders: Folders) -> None:
    """Has make use our tools, whatever the Makefiles name. make.sh reads the file that it writes.

    A variable on make's command line outranks a Makefile's `CC = gcc`, but would lose the rest of
    `CC = gcc -std=c99` or `AR = ar rc`. There our tool takes the other's name instead.
    """
    assignments = list(_assignments(folders.work))
    overrides = []
    for variable, ours in _NAMES.items():
        own = [(how, value.split()) for name, how, value in assignments if name == variable]
        if not any(how == "+" or len(words) > 1 for how, words in own):
            overrides.append(f"{variable}={ours}")
            continue
        for first in (words[0] for how, words in own if how != "+" and words):
            name = re.sub(r"\$[({].*?[)}]", "", first)
            if re.fullmatch(r"\w[\w.+-]*", name) and name not in (*_NAMES.values(), "ccache"):
                _write_script(folders.tools / name, [str(folders.tools / ours)])
    write_atomically(folders.tools / "makeflags", " ".join(overrides).encode())


def _assignments(tree: Path) -> Iterator[tuple[str, str, str]]:
    for parent, _, names in os.walk(tree):
        for path in (Path(parent, name) for name in names if _MAKEFILE.fullmatch(name)):
            with suppress(OSError):
                yield from _ASSIGNMENT.findall(path.read_text(errors="replace"))


def _write_script(path: Path, words: Sequence[str]) -> None:
    if not path.exists():
        path.write_bytes(os.fsencode(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n'))
        path.chmod(0o755)


def _is_native(target: Target) -> bool:
    arch = platform.machine().replace("arm64", "aarch64")
    return target.platform == f"{arch}-{sys.platform.replace('darwin', 'macos')}"


def _can_run(target: Target) -> bool:
    return _is_native(target) or (target.platform, sys.platform) == ("aarch64-linux", "linux")


def _cross_file(target: Target) -> str:
    return (
        (_SCRIPTS / "meson.ini")
        .read_text()
        .format(
            system="darwin" if target.os == "macos" else "linux",
            arch=target.arch,
            wrapper="exe_wrapper = 'orch-run'" if _can_run(target) else "",
        )
    )

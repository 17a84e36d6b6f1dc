"""The engines' own packages. They are pinned, since a new version is a new contender."""

import sys
from collections.abc import Sequence
from pathlib import Path

from orchestrator.schema.build import Library, Target
from orchestrator.schema.errors import BuildError, ToolchainError, UnsupportedBuildError
from orchestrator.schema.events import Listener
from orchestrator.toolchain.cache import digest
from orchestrator.toolchain.conda.prefixes import CONDA_PLATFORMS
from orchestrator.toolchain.runtime.packages import CONDA_FORGE, nearest
from orchestrator.toolchain.runtime.supplied import Supplied
from orchestrator.toolchain.stages import run_stage
from orchestrator.toolchain.wheels import fetch_wheel

ONNX_RUNTIME = "onnxruntime==1.32.0"
TORCH_MLIR = "torch-mlir==20261001"
IREE_COMPILER = "iree-base-compiler==3.14.0"
IREE_RUNTIME = "iree-base-runtime==3.14.0"
LIBSTDCXX = "15.2"
# ONNX Runtime's releases would otherwise report to its makers, from the controller and devices.
NO_TELEMETRY = {"ORT_DISABLE_TELEMETRY": "1"}
DEADLINE_S = 1800.0

_CXX_LIBRARIES = {"libstdc++": "libstdc++.so.6", "libgcc_s": "libgcc_s.so.1"}


def run_python(stage: str, package: Path, arguments: Sequence[str | Path], folder: Path) -> str:
    env = {"PYTHONPATH": str(package), **NO_TELEMETRY}
    command = [sys.executable, "-P", *arguments]
    return run_stage(stage, command, folder, env=env, deadline_s=DEADLINE_S)


def for_a_build(requirement: str, listen: Listener, platform: str | None = None) -> Path:
    """Fetches a wheel. A failure is a BuildError, and so costs only the engine that needs it."""
    try:
        return fetch_wheel(requirement, listen, platform)
    except ToolchainError as error:
        raise BuildError(str(error)) from None


def cxx_runtime(target: Target, listen: Listener) -> Supplied:
    """Returns the C++ libraries that the engines' builds load. macOS has its own."""
    if target.os == "macos":
        return Supplied()
    if target.libc != "glibc":
        raise UnsupportedBuildError("its makers build it for glibc, and this device has musl.")
    platform = CONDA_PLATFORMS[target.platform]
    try:
        package = nearest("libstdcxx", platform, ["libstdcxx"], LIBSTDCXX, listen=listen)
    except ToolchainError as error:
        raise BuildError(str(error)) from None
    files = {name: (package.folder / "lib" / name).resolve() for name in _CXX_LIBRARIES.values()}
    libraries = (
        Library(name=name, version=package.version, origin=CONDA_FORGE, sha256=digest(files[file]))
        for name, file in _CXX_LIBRARIES.items()
    )
    return Supplied(files=files, libraries=tuple(libraries))

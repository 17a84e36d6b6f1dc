"""The engines' own packages. They are pinned, since a new version is a new contender."""

import sys
from collections.abc import Sequence
from pathlib import Path

from orchestrator.schema.build import Target
from orchestrator.schema.errors import BuildError, ToolchainError, UnsupportedBuildError
from orchestrator.schema.events import Listener
from orchestrator.toolchain.conda import prefixes as conda
from orchestrator.toolchain.runtime.packages import CONDA_PLATFORMS
from orchestrator.toolchain.stages import run_stage
from orchestrator.toolchain.wheels import fetch_wheel

ONNX_RUNTIME = "onnxruntime==1.32.0"
TORCH_MLIR = "torch-mlir==20261001"
IREE_COMPILER = "iree-base-compiler==3.14.0"
IREE_RUNTIME = "iree-base-runtime==3.14.0"
# ONNX Runtime's releases would otherwise report to its makers, from the controller and devices.
NO_TELEMETRY = {"ORT_DISABLE_TELEMETRY": "1"}
DEADLINE_S = 1800.0

_CXX_LIBRARIES = ("libstdc++.so.6", "libgcc_s.so.1")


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


def cxx_runtime(target: Target, listen: Listener) -> dict[str, Path]:
    """Returns the C++ libraries that the engines' builds need, by name. macOS has its own."""
    if target.os == "macos":
        return {}
    if target.libc != "glibc":
        raise UnsupportedBuildError("its makers build it for glibc, and this device has musl.")
    try:
        specs = [CONDA_PLATFORMS[target.platform], "libstdcxx"]
        prefix = conda.install("libstdcxx", specs, listen)
    except ToolchainError as error:
        raise BuildError(str(error)) from None
    return {name: (prefix / "lib" / name).resolve() for name in _CXX_LIBRARIES}

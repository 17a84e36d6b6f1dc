"""What a run records about where its numbers came from."""

import importlib.metadata
import platform
import socket
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from orchestrator import __version__
from orchestrator.runner.plan import Plan
from orchestrator.schema.results import GitState, RunInfo, new_run_id
from orchestrator.system.git import git_or_nothing
from orchestrator.toolchain.llvm import Llvm
from orchestrator.toolchain.zig import zig_version


def describe_run(
    plan: Plan, devices: Sequence[str], llvms: Sequence[Llvm], notices: Sequence[str]
) -> RunInfo:
    now = datetime.now(UTC)
    origins = (Path(benchmark.origin) for benchmark in plan.benchmarks)
    own_kernel = next((origin for origin in origins if origin.is_absolute()), None)
    return RunInfo(
        run_id=new_run_id(now),
        started_at=now,
        controller=socket.gethostname(),
        versions={
            "orch": __version__,
            "python": platform.python_version(),
            "zig": zig_version(),
            "numpy": importlib.metadata.version("numpy"),
        },
        toolchains=tuple(llvm.info for llvm in llvms),
        git=(own_kernel and git_state(own_kernel)) or git_state(Path.cwd()),
        request=plan.request,
        planned=tuple(plan.cases(devices, [llvm.info.name for llvm in llvms])),
        notices=tuple(notices),
    )


def git_state(place: Path) -> GitState | None:
    """None outside a repository, and where git is missing."""
    folder = place if place.is_dir() else place.parent
    lines = git_or_nothing(folder, "status", "--porcelain=v2", "--branch", "-uno").splitlines()
    commit = next((line.split()[2] for line in lines if line.startswith("# branch.oid ")), "")
    dirty = any(not line.startswith("#") for line in lines)
    return GitState(commit=commit, dirty=dirty) if commit.isalnum() else None

"""What a run records about where its numbers came from."""

import importlib.metadata
import platform
import socket
import subprocess
import threading
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from orchestrator import __version__
from orchestrator.results.store.objects import put_bytes, put_file
from orchestrator.runner.builds import Built
from orchestrator.runner.plan import Plan
from orchestrator.schema.results import Artifacts, GitState, RunInfo, new_run_id
from orchestrator.system.files import sha256_of
from orchestrator.toolchain.harness.data import data_path
from orchestrator.toolchain.llvm import Llvm
from orchestrator.toolchain.zig import zig_version


def describe_run(
    plan: Plan, devices: Sequence[str], llvms: Sequence[Llvm], notices: Sequence[str]
) -> RunInfo:
    now = datetime.now(UTC)
    origins = (Path(subject.kernel.origin) for subject in plan.subjects)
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
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "-uno"]
    try:
        answer = subprocess.run(
            command,
            cwd=place if place.is_dir() else place.parent,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=20,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        return None
    lines = answer.stdout.decode(errors="replace").splitlines()
    commit = next((line.split()[2] for line in lines if line.startswith("# branch.oid ")), "")
    dirty = any(not line.startswith("#") for line in lines)
    return GitState(commit=commit, dirty=dirty) if commit.isalnum() else None


class Archive:
    """Keeps what it takes to run a case again, once for all the devices that share a build."""

    def __init__(self, results: Path) -> None:
        self._results = results
        self._kept: dict[int, tuple[Built, Artifacts]] = {}
        self._data: set[str] = set()
        self._lock = threading.Lock()

    def keep(self, built: Built) -> Artifacts:
        with self._lock:
            if id(built) not in self._kept:
                self._kept[id(built)] = built, self._store(built)
            return self._kept[id(built)][1]

    def _store(self, built: Built) -> Artifacts:
        results, recipe = self._results, built.recipe
        for sha256 in set(recipe.layout.data) - self._data:
            self._data.add(put_file(results, data_path(sha256)))
        for each in filter(None, (built, built.oracle)):
            put_file(results, each.compiled.object)
        return Artifacts(
            executable=sha256_of(built.executable),
            kernel=put_bytes(results, recipe.kernel.model_dump_json().encode()),
            layout=put_bytes(results, recipe.layout.model_dump_json().encode()),
            assembly=put_file(results, built.compiled.assembly),
            oracle=built.oracle.compiled.build if built.oracle else None,
        )

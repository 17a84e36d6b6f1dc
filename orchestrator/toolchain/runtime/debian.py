"""Debian's libomp, for a channel that has none, from the mirror that the controller's apt uses.

It needs no root, and installs nothing on the controller.
"""

import re
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from orchestrator.schema.errors import ToolchainError
from orchestrator.system import process
from orchestrator.system.files import tools_dir
from orchestrator.toolchain.runtime.packages import Package

ORIGIN = "Debian 12"
GLIBC = "2.34"
"""What its libomp needs. That of later releases needs more than many devices have."""

_SUITE = "bookworm"
_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
_ARCHITECTURES = {"aarch64": "arm64", "x86_64": "amd64"}


def is_fetched(arch: str, major: int) -> bool:
    return _folder(arch, major).is_dir()


def is_at_hand() -> bool:
    return _KEYRING.exists() and all(map(shutil.which, ("apt-get", "apt-cache", "dpkg-deb")))


def libomp(arch: str, major: int) -> Package:
    """Fetches the libomp nearest to this LLVM, as `lib/libomp.so` and `include/omp.h`."""
    folder = _folder(arch, major)
    if not folder.is_dir():
        with process.locked(folder.with_name(f".{folder.name}.lock")):
            if not folder.is_dir():
                with TemporaryDirectory(prefix=f".{folder.name}.", dir=folder.parent) as scratch:
                    _fetch(Path(scratch), _ARCHITECTURES[arch], major).rename(folder)
    return Package(folder, (folder / "version").read_text())


def _folder(arch: str, major: int) -> Path:
    return tools_dir() / f"libomp-{major}-{_SUITE}-{arch}"


def _fetch(scratch: Path, architecture: str, wanted: int) -> Path:
    settings = _write_settings(scratch, architecture)
    _run(scratch, "apt-get", "-c", settings, "update", "--error-on=any")
    names = _run(scratch, "apt-cache", "-c", settings, "pkgnames", "libomp5-")
    if not (offered := [int(each) for each in re.findall(r"^libomp5-(\d+)$", names, re.MULTILINE)]):
        raise ToolchainError(f"The Debian mirror has no libomp for {architecture}.")
    major = min((each for each in offered if each >= wanted), default=max(offered))
    _run(scratch, "apt-get", "-c", settings, "download", f"libomp5-{major}", f"libomp-{major}-dev")
    for archive in scratch.glob("*.deb"):
        _run(scratch, "dpkg-deb", "--extract", archive, "files")
    version = _run(scratch, "dpkg-deb", "--field", next(scratch.glob("libomp5-*.deb")), "Version")
    llvm, kept = scratch / f"files/usr/lib/llvm-{major}/lib", scratch / "kept"
    for name in ("lib", "include"):
        (kept / name).mkdir(parents=True)
    shutil.copyfile(llvm / "libomp.so.5", kept / "lib" / "libomp.so")
    for header in llvm.glob("clang/*/include/omp*.h"):
        shutil.copyfile(header, kept / "include" / header.name)
    (kept / "version").write_text(version.rpartition(":")[2].partition("-")[0])
    return kept


def _write_settings(scratch: Path, architecture: str) -> Path:
    """Sets up an apt whose state is all in `scratch`. Proxies and the like stay the machine's."""
    mirrors = _run(scratch, "apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian")
    if not mirrors.split():
        raise ToolchainError("apt knows no Debian mirror. On Debian, run `apt-get update`.")
    for name in ("lists/partial", "archives/partial", "empty"):
        (scratch / name).mkdir(parents=True)
    (scratch / "status").touch()
    source = f"deb [signed-by={_KEYRING}] {mirrors.split()[0]} {_SUITE} main\n"
    (scratch / "sources.list").write_text(source)
    # Read after the machine's own settings, whose hooks would act on the machine's packages.
    (scratch / "apt.conf").write_text(
        f'Dir::State "{scratch}"; Dir::State::status "{scratch}/status"; Dir::Cache "{scratch}";\n'
        f'Dir::Etc::SourceList "{scratch}/sources.list"; Dir::Etc::SourceParts "{scratch}/empty";\n'
        f'Dir::Etc::Preferences "{scratch}/status"; Dir::Etc::PreferencesParts "{scratch}/empty";\n'
        "#clear APT::Update;\n#clear DPkg;\n"
        "#clear APT::Architectures;\n#clear APT::Default-Release;\n"
        f'APT::Architecture "{architecture}"; APT::Architectures {{ "{architecture}"; }};\n'
        'Acquire::Languages "none"; Acquire::Retries "3";\n'
    )
    return scratch / "apt.conf"


def _run(folder: Path, *command: str | Path) -> str:
    finished = process.run_tool(command, folder, env={"LC_ALL": "C"})
    if finished.status:
        last_line = finished.output.strip().rpartition("\n")[2].rstrip(".")
        raise ToolchainError(f"{command[0]} failed: {last_line}. Check the network.")
    return finished.output

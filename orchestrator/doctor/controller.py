"""`orch doctor` on the machine that builds. It downloads nothing."""

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from orchestrator.display import units
from orchestrator.doctor.findings import Finding
from orchestrator.schema.errors import OrchError
from orchestrator.schema.inventory import Device
from orchestrator.system.files import cache_dir, tools_dir
from orchestrator.toolchain.llvm import DEFAULT_VERSION, TOOLS, Llvm, open_llvm, version_to_download

_FULL_BYTES = 1 << 20
_LOW_BYTES = 1 << 30


def check_controller(
    devices: Sequence[Device], llvm_specs: Sequence[str], results: Path
) -> tuple[tuple[Finding, ...], list[Llvm]]:
    """The findings, and the toolchains that are ready to use."""
    findings = [_ssh_client()] if any(device.ssh for device in devices) else []
    toolchains = [_toolchain(spec) for spec in llvm_specs or [DEFAULT_VERSION]]
    findings += [finding for finding, _ in toolchains]
    if any(finding.state == "unknown" for finding in findings):
        findings.append(_folder("downloads", tools_dir(), "set ORCH_TOOLS_DIR"))
    findings.append(_folder("cache", cache_dir(), "set ORCH_CACHE_DIR"))
    findings.append(_folder("results", results.absolute(), "name another with --results"))
    return tuple(findings), [llvm for _, llvm in toolchains if llvm]


def _ssh_client() -> Finding:
    if found := shutil.which("ssh"):
        return Finding("ssh client", "ok", found)
    return Finding(
        "ssh client",
        "problem",
        "There is no ssh on PATH. orch asks it what the ssh config means.",
        "Install OpenSSH's client (on Debian: openssh-client).",
    )


def _toolchain(spec: str) -> tuple[Finding, Llvm | None]:
    try:
        if version := version_to_download(spec):
            fact = f"LLVM {version} is not downloaded yet. The first run will try conda-forge."
            fix = "To work offline, pass --llvm system or --llvm DIR."
            return Finding("toolchain", "unknown", fact, fix), None
        llvm = open_llvm(spec)
    except OrchError as error:
        return Finding.from_message("toolchain", "problem", error), None
    except OSError as error:
        fact = f"{error.filename or spec}: {error.strerror}."
        return Finding("toolchain", "problem", fact, "Check the rights and the disk."), None
    fact = f"LLVM {llvm.info.version} in {llvm.paths['llc'].parent}"
    if missing := [tool for tool in TOOLS if tool not in llvm.paths]:
        fix = "What needs them is skipped. Install them there, or choose another with --llvm."
        return Finding("toolchain", "warning", f"{fact} lacks {', '.join(missing)}.", fix), llvm
    if version_to_download(spec, with_mlir=True):
        fact += ". Its MLIR is downloaded when a kernel first needs it."
    return Finding("toolchain", "ok", fact), llvm


def _folder(check: str, folder: Path, alternative: str) -> Finding:
    """A folder that is not there yet is judged by the one that it would be made in."""
    try:
        existing = next(path for path in (folder, *folder.parents) if path.exists())
        with tempfile.TemporaryFile(dir=existing):
            free_bytes = shutil.disk_usage(existing).free
    except OSError as error:
        fact = f"Cannot write to {folder}: {error.strerror}."
        return Finding(check, "problem", fact, f"Make it a writable folder, or {alternative}.")
    fact = f"{folder}, {units.size(free_bytes)} free"
    if free_bytes >= _LOW_BYTES:
        return Finding(check, "ok", fact)
    fix = f"Free some space, or {alternative}."
    return Finding(check, "problem" if free_bytes < _FULL_BYTES else "warning", fact, fix)

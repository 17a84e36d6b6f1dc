"""A build and a device's state, each as named facts that can be set side by side."""

import shlex

from orchestrator.devices.hardware import Description
from orchestrator.machine_code.models import HotLoop
from orchestrator.schema.build import Build, Library, LlvmInfo
from orchestrator.schema.results import CaseResult, Run

_STATES = {
    "governor": "governor",
    "throttle flags": "throttle_flags",
    "thermal pressure": "thermal_pressure",
    "Low Power Mode": "low_power_mode",
    "on battery": "on_battery",
}


def describe_build(build: Build, llvm: LlvmInfo | None, loop: HotLoop | None = None) -> Description:
    described = {"source": build.source_sha256[:10], "target": build.triple, "CPU": build.cpu}
    if build.included_sha256:
        described["included files"] = build.included_sha256[:10]
    if llvm:
        described |= {"LLVM": llvm.version, "LLVM's tools": llvm.digest[:10]}
    for tool in ("clang", "mlir-opt", "opt", "llc", *build.flags):
        described[f"{tool} flags"] = shlex.join(build.flags.get(tool, ())) or "none"
    if build.libraries:
        described["libraries"] = ", ".join(map(_library_text, build.libraries))
    if build.overruled:
        described["overruled flags"] = shlex.join(build.overruled)
    if build.vectorized is not None:
        described["vectorised"] = "yes" if build.vectorized else "no"
    if loop:
        width = f"{loop.vector_bits} bits" if loop.vector_bits else f"{loop.lanes} lanes"
        described["vector width"] = width if loop.vectorized else "scalar"
        if loop.unroll:
            described["unrolling"] = f"{loop.unroll}×"
        described["hot loop"] = f"{loop.instructions} instructions"
    return described


def _library_text(library: Library) -> str:
    """Two builds of one version differ in their hashes."""
    return f"{library.label} ({library.sha256[:7]})" if library.sha256 else library.label


def describe_device(run: Run, result: CaseResult) -> Description:
    known: dict[str, object] = {"orch": run.info.versions.get("orch")}
    if record := run.device_of(result):
        known |= {
            "board": record.member,
            "host": record.facts.hostname,
            "kernel": record.facts.os_release,
            "libc": record.facts.libc_version,
            "governor": record.facts.governor,
            "top clock": record.facts.max_mhz and f"{record.facts.max_mhz:.0f} MHz",
            "pinned core": "none" if record.pinned_core is None else record.pinned_core,
        }
    if not result.emulated:
        known["cores for its threads"] = result.cores
    for key, field in _STATES.items():
        if values := readings(result, field):
            worst = values[-1] if field == "governor" else max(values)
            known[key] = hex(int(worst)) if field == "throttle_flags" else worst
    return {key: str(value) for key, value in known.items() if value is not None}


def readings(result: CaseResult, field: str) -> list[float]:
    values = (getattr(health, field) for health in result.health)
    return [value for value in values if value is not None]

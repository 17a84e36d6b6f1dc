"""A build, a device's state and its hardware, each as named facts that can be set side by side."""

import shlex
from collections.abc import Mapping, Sequence

from orchestrator.schema.build import Build, LlvmInfo
from orchestrator.schema.kernel import Buffer, Scalar, Signature
from orchestrator.schema.results import CaseResult, DeviceRecord, Run
from orchestrator.toolchain.code.models import HotLoop

Description = dict[str, str]
Difference = tuple[str, str, str]
"""What differs, its old value and its new one: `("LLVM", "17.0.6", "18.1.8")`."""


_STATES = {
    "governor": "governor",
    "throttle flags": "throttle_flags",
    "thermal pressure": "thermal_pressure",
    "Low Power Mode": "low_power_mode",
    "on battery": "on_battery",
}


def differences(old: Mapping[str, str], new: Mapping[str, str]) -> tuple[Difference, ...]:
    """What one side does not know is no difference."""
    return tuple((key, old[key], new[key]) for key in new if key in old and old[key] != new[key])


def describe_build(
    build: Build,
    llvm: LlvmInfo | None,
    loop: HotLoop | None = None,
    signature: Signature | None = None,
) -> Description:
    described = {"source": build.source_sha256[:10], "target": build.triple, "CPU": build.cpu}
    if build.included_sha256:
        described["included files"] = build.included_sha256[:10]
    if llvm:
        described |= {"LLVM": llvm.version, "LLVM's tools": llvm.digest[:10]}
    for tool in ("clang", "mlir-opt", "opt", "llc", *build.flags):
        described[f"{tool} flags"] = shlex.join(build.flags.get(tool, ())) or "none"
    if build.vectorized is not None:
        described["vectorised"] = "yes" if build.vectorized else "no"
    if loop:
        width = f"{loop.vector_bits} bits" if loop.vector_bits else f"{loop.lanes} lanes"
        described["vector width"] = width if loop.vectorized else "scalar"
        if loop.unroll:
            described["unrolling"] = f"{loop.unroll}×"
        described["hot loop"] = f"{loop.instructions} instructions"
    if signature:
        described |= {f"argument {arg.name}": _argument(arg) for arg in signature.args}
    return described


def describe_device(run: Run, result: CaseResult) -> Description:
    known: dict[str, object] = {"orch": run.info.versions.get("orch")}
    if record := run.devices.get(result.case.device):
        known |= {
            "host": record.facts.hostname,
            "kernel": record.facts.os_release,
            "libc": record.facts.libc_version,
            "governor": record.facts.governor,
            "top clock": record.facts.max_mhz and f"{record.facts.max_mhz:.0f} MHz",
            "pinned core": "none" if record.pinned_core is None else record.pinned_core,
        }
    for key, field in _STATES.items():
        if values := readings(result, field):
            worst = values[-1] if field == "governor" else max(values)
            known[key] = hex(int(worst)) if field == "throttle_flags" else worst
    return {key: str(value) for key, value in known.items() if value is not None}


def readings(result: CaseResult, field: str) -> list[float]:
    values = (getattr(health, field) for health in result.health)
    return [value for value in values if value is not None]


def _argument(arg: Buffer | Scalar) -> str:
    if isinstance(arg, Scalar):
        return f"{arg.dtype} {arg.value}"
    settings = arg.model_dump(exclude={"name", "dtype", "shape"}, exclude_defaults=True)
    settings |= settings.pop("init", {})
    return " ".join([f"{arg.dtype}{list(arg.shape)}", *(f"{k}={v}" for k, v in settings.items())])


def hardware_of(record: DeviceRecord) -> Description:
    """What must agree for two devices' results to be comparable."""
    facts = record.facts
    emulation = (record.profile or record.target.arch) if record.emulated else "none"
    machine = {
        "CPU": facts.cpu_name,
        # Runs of format 1 lack a Mac's model, and must stay comparable with its later ones.
        "model": (facts.os != "macos" and facts.model) or "unknown",
        "architecture": facts.arch,
        "system": facts.os,
        "cores": str(facts.cores),
    }
    if record.vector_bits:
        emulation += f" with {record.vector_bits}-bit vectors"
    # Counts are the same whatever machine runs qemu, and a CI job's changes from day to day.
    return {"emulation": emulation} | ({} if record.transport == "qemu" else machine)


def unlike_hardware(old: Mapping[str, str], new: Mapping[str, str]) -> str:
    """Each key that differs, with both values. Empty for the same hardware."""
    return "; ".join("{} was {} and is {}".format(*each) for each in differences(old, new))


def told_apart(kinds: Sequence[Description]) -> str:
    """`(1) has cores 4; (2) has cores 8`."""
    differing = dict.fromkeys(key for a in kinds for b in kinds for key, _, _ in differences(a, b))
    return "; ".join(
        f"({number}) has " + ", ".join(f"{key} {each[key]}" for key in each if key in differing)
        for number, each in enumerate(kinds, 1)
    )

"""What differs between two sides of a case: in the build, and on the device."""

import difflib
import shlex
from collections.abc import Mapping
from contextlib import suppress
from statistics import median

from orchestrator.runner.kernel import stored_code
from orchestrator.schema.build import Build, LlvmInfo
from orchestrator.schema.errors import StoreError
from orchestrator.schema.kernel import Buffer, Scalar, Signature
from orchestrator.toolchain.code.loops import HotLoop, hot_loop
from orchestrator.tracking.compare.cases import Side
from orchestrator.tracking.compare.models import Difference

Description = dict[str, str]

# Readings that never repeat exactly: the field, its format, and the least change worth showing.
_READINGS = {
    "temperature": ("temp_c", "{:.0f} °C", 3.0),
    "clock": ("clock_mhz", "{:.0f} MHz", 50.0),
    "load": ("load", "{:.1f}", 0.5),
}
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
    build: Build, llvm: LlvmInfo | None, loop: HotLoop | None, signature: Signature | None
) -> Description:
    described = {"source": build.source_sha256[:10], "target": build.triple, "CPU": build.cpu}
    if llvm:
        described |= {"LLVM": llvm.version, "LLVM's tools": llvm.digest[:10]}
    for tool in ("clang", "mlir-opt", "opt", "llc", *build.flags):
        described[f"{tool} flags"] = shlex.join(build.flags.get(tool, ())) or "none"
    described["vectorised"] = "yes" if build.vectorized else "no"
    if loop:
        width = f"{loop.vector_bits} bits" if loop.vector_bits else f"{loop.lanes} lanes"
        described["vector width"] = width if loop.vectorized else "scalar"
        described["unrolling"] = f"{loop.unroll}×"
        described["hot loop"] = f"{loop.instructions} instructions"
    if signature:
        described |= {f"argument {arg.name}": _argument(arg) for arg in signature.args}
    return described


def build_differences(old: Description, new: Description) -> tuple[Difference, ...]:
    """Flags are cut down to those that differ, and what another difference implies is left out."""
    found = {key: (before, after) for key, before, after in differences(old, new)}
    for key, implied in (("LLVM", "LLVM's tools"), ("vector width", "vectorised")):
        if key in found:
            found.pop(implied, None)
    return tuple(
        (key, *(_own_flags(*values) if key.endswith(" flags") else values))
        for key, values in found.items()
    )


def loop_diff(old: HotLoop | None, new: HotLoop | None) -> tuple[str, ...]:
    if old is None or new is None:
        return ()
    return tuple(difflib.unified_diff(old.lines, new.lines, lineterm=""))[2:]


def device_differences(old: Side, new: Side) -> tuple[Difference, ...]:
    found = list(differences(_describe_device(old), _describe_device(new)))
    for key, (field, form, least) in _READINGS.items():
        before, after = _readings(old, field), _readings(new, field)
        if before and after and abs(median(after) - median(before)) >= least:
            found.append((key, form.format(median(before)), form.format(median(after))))
    return tuple(found)


def _describe_device(side: Side) -> Description:
    known: dict[str, object] = {"orch": side.run.info.versions.get("orch")}
    if record := side.device:
        known |= {
            "host": record.facts.hostname,
            "kernel": record.facts.os_release,
            "libc": record.facts.libc_version,
            "governor": record.facts.governor,
            "top clock": record.facts.max_mhz and f"{record.facts.max_mhz:.0f} MHz",
            "pinned core": "none" if record.pinned_core is None else record.pinned_core,
        }
    for key, field in _STATES.items():
        if values := _readings(side, field):
            known[key] = hex(int(max(values))) if field == "throttle_flags" else max(values)
    return {key: str(value) for key, value in known.items() if value is not None}


def _readings(side: Side, field: str) -> list[float]:
    values = (getattr(health, field) for health in side.result.health)
    return [value for value in values if value is not None]


def _own_flags(old: str, new: str) -> tuple[str, str]:
    before, after = shlex.split(old), shlex.split(new)
    dropped = [flag for flag in before if flag not in after]
    added = [flag for flag in after if flag not in before]
    if not (dropped or added):
        return old, new
    return shlex.join(dropped) or "none", shlex.join(added) or "none"


def _argument(arg: Buffer | Scalar) -> str:
    if isinstance(arg, Scalar):
        return f"{arg.dtype} {arg.value}"
    settings = arg.model_dump(exclude={"name", "dtype", "shape"}, exclude_defaults=True)
    settings |= settings.pop("init", {})
    return " ".join([f"{arg.dtype}{list(arg.shape)}", *(f"{k}={v}" for k, v in settings.items())])


def describe_stored(side: Side) -> tuple[Description, HotLoop | None]:
    """As far as its files are still there."""
    build, git = side.result.build, side.run.info.git
    commit = {"commit": git.commit[:10] + (" with edits" if git.dirty else "")} if git else {}
    if build is None:
        return commit, None
    signature = loop = None
    if side.result.artifacts:
        with suppress(StoreError):
            kernel, assembly = stored_code(side.run.home, side.result.artifacts)
            signature = kernel.signature
            loop = hot_loop(assembly, build.triple, signature.function)
    llvm = side.run.info.toolchain(side.result.case.llvm)
    return commit | describe_build(build, llvm, loop, signature), loop

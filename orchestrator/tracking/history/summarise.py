"""Boiling a run down to what a history needs of it."""

import shlex

from orchestrator.results.merge import hardware_of
from orchestrator.results.statistics import median_interval, usable
from orchestrator.schema.results import CaseResult, DeviceRecord, Run, RunInfo
from orchestrator.tracking.history.models import CaseSummary, RunSummary, Traits

SUMMARY_VERSION = 1
"""Raise it with any change to what a summary says, so that cached ones are made again."""


def summarise(run: Run) -> RunSummary:
    emulated = {name for name, record in run.devices.items() if record.emulated}
    git = run.info.git
    return RunSummary(
        run_id=run.info.run_id,
        started_at=run.info.started_at,
        commit=git.commit[:10] + ("+edits" if git.dirty else "") if git else None,
        hardware={
            name: tuple(hardware_of(record).items())
            for name, record in run.devices.items()
            if name not in emulated
        },
        cases=tuple(
            _case_summary(result, run)
            for result in run.results
            if not result.emulated and result.case.device not in emulated
        ),
    )


def _case_summary(result: CaseResult, run: Run) -> CaseSummary:
    if result.status != "ok":
        return CaseSummary(case=result.case, status=result.status)
    if not result.launches:
        return CaseSummary(case=result.case, status="invalid_output")
    time = median_interval(launch.call_ns for launch in usable(result.launches))
    return CaseSummary(
        case=result.case,
        status="ok",
        median_ns=time.value,
        low_ns=time.low,
        high_ns=time.high,
        object_sha256=result.build.object_sha256 if result.build else None,
        build=_build_traits(result, run.info),
        device=_device_traits(result, run.devices.get(result.case.device)),
    )


def _build_traits(result: CaseResult, info: RunInfo) -> Traits:
    traits = [
        ("LLVM", f"{llvm.version} ({llvm.digest[:7]})")
        for llvm in info.toolchains
        if llvm.name == result.case.llvm
    ]
    if build := result.build:
        traits += [
            ("source", build.source_sha256[:7]),
            ("CPU", build.cpu),
            ("SIMD", "yes" if build.vectorized else "no"),
            *((f"{tool} flags", shlex.join(flags)) for tool, flags in build.flags.items()),
        ]
    return tuple(traits)


def _device_traits(result: CaseResult, record: DeviceRecord | None) -> Traits:
    facts = record.facts if record else None
    governors = [each.governor for each in result.health if each.governor]
    spoiled = {launch.spoiled for launch in usable(result.launches) if launch.spoiled}
    traits = {
        "host": facts and facts.hostname,
        "system": facts and facts.os_release,
        "governor": governors[-1] if governors else facts and facts.governor,
        "spoiled rounds": ", ".join(sorted(spoiled)),
        "Low Power Mode": any(each.low_power_mode for each in result.health) and "on",
        "battery": any(each.on_battery for each in result.health) and "in use",
    }
    return tuple(
        (name, value) for name, value in traits.items() if isinstance(value, str) and value
    )

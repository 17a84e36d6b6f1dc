"""`orch doctor` on a pool: whether its members are alike."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping

from orchestrator.devices.hardware import Description, hardware_of, set_against
from orchestrator.devices.pool import usual_kind
from orchestrator.display import units
from orchestrator.doctor.findings import Finding
from orchestrator.schema.results import DeviceRecord


def check_pool(records: Mapping[str, DeviceRecord | None]) -> Iterator[Finding]:
    """By member. None is one that could not be identified."""
    known = {member: record for member, record in records.items() if record}
    if not known:
        yield Finding("pool", "unknown", "No member answered.")
        return
    hardware = {member: hardware_of(record) for member, record in known.items()}
    usual, _ = usual_kind(hardware)
    setups = {}
    for member, record in known.items():
        if unlike := set_against(hardware[member], usual):
            fix = "Take it out of the pool. Until then, runs leave it out."
            yield Finding("pool", "warning", f"{member} differs from the rest: {unlike}.", fix)
        else:
            setups[member] = _setup(record)
    usual = {
        key: Counter(setup[key] for setup in setups.values()).most_common(1)[0][0]
        for key in next(iter(setups.values()))
    }
    for member, setup in setups.items():
        if unlike := set_against(setup, usual):
            fix = "It takes cases all the same, and its times may differ. Set it up as the others."
            yield Finding("pool", "warning", f"{member} differs from the rest: {unlike}.", fix)
    if (alike := sum(setup == usual for setup in setups.values())) == len(known):
        yield Finding("pool", "ok", f"{alike} of {len(records)} members answered, and are alike.")


def _setup(record: DeviceRecord) -> Description:
    """What may move a time on like hardware. Firmware keeps back varying bits of memory."""
    facts = record.facts
    return {
        "kernel": facts.os_release,
        "Android": facts.android or "none",
        "libc": f"{record.target.libc} {facts.libc_version or ''}".strip(),
        "governor": facts.governor or "none",
        "page size": units.size(facts.page_bytes),
        "memory": f"{math.ceil((facts.memory_bytes or 0) / 2**30)} GiB",
    }

"""What makes two devices alike, so that their numbers may stand together."""

from collections.abc import Mapping, Sequence

from orchestrator.display import units
from orchestrator.schema.inventory import DeviceFacts
from orchestrator.schema.results import DeviceRecord
from orchestrator.toolchain.cpus import x86_level
from orchestrator.workspace.features import ARM_FEATURES

Description = dict[str, str]
Difference = tuple[str, str, str]
"""What differs, its old value and its new one: `("LLVM", "17.0.6", "18.1.8")`."""


def differences(old: Mapping[str, str], new: Mapping[str, str]) -> tuple[Difference, ...]:
    """Lists the keys whose values differ. What one side does not know is no difference."""
    return tuple((key, old[key], new[key]) for key in new if key in old and old[key] != new[key])


def hardware_of(record: DeviceRecord) -> Description:
    """Returns what must agree for two devices' results to be comparable."""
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
    # Here a name says little of the machine, so likeness has to be shown.
    if record.member or record.transport not in ("ssh", "local"):
        machine |= _finer_points(facts)
    if record.vector_bits:
        emulation += f" with {record.vector_bits}-bit vectors"
    # Counts are the same whatever machine runs qemu, and a CI job's changes from day to day.
    return {"emulation": emulation} | ({} if record.transport == "qemu" else machine)


def _finer_points(facts: DeviceFacts) -> Description:
    """Describes the clock, the caches and the features that code is built for.

    The other features are left out, as a newer Linux lists more of them.
    """
    features = " ".join(name for name in ARM_FEATURES if name in facts.cpu_features)
    known = {
        "top clock": f"{facts.max_mhz:.0f} MHz" if facts.max_mhz else "",
        "caches": " + ".join(units.size(cache.size_bytes) for cache in facts.caches),
        "features": x86_level(facts.cpu_features) if facts.arch == "x86_64" else features,
    }
    return {key: value for key, value in known.items() if value}


def kind_among(kinds: list[Description], hardware: Description) -> int:
    """Returns the hardware's index among the kinds, and adds it if it is like none."""
    for number, kind in enumerate(kinds):
        if not differences(kind, hardware):
            kind |= hardware
            return number
    kinds.append(dict(hardware))
    return len(kinds) - 1


def set_against(own: Description, others: Description) -> str:
    """Writes the differences as `cores 8, not 4`."""
    return "; ".join("{} {}, not {}".format(*each) for each in differences(own, others))


def unlike_hardware(old: Mapping[str, str], new: Mapping[str, str]) -> str:
    """Writes the differences as `cores was 4 and is 8`, and nothing for like hardware."""
    return "; ".join("{} was {} and is {}".format(*each) for each in differences(old, new))


def told_apart(kinds: Sequence[Description]) -> str:
    """Writes what tells the kinds apart, as `(1) has cores 4; (2) has cores 8`."""
    differing = dict.fromkeys(key for a in kinds for b in kinds for key, _, _ in differences(a, b))
    return "; ".join(
        f"({number}) has " + ", ".join(f"{key} {each[key]}" for key in each if key in differing)
        for number, each in enumerate(kinds, 1)
    )

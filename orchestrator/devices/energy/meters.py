"""The meters that a device has, and what each covers.

Units are those of Linux's Documentation/ABI/testing/sysfs-class-{powercap,hwmon,power}.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from orchestrator.schema.base import grouped
from orchestrator.schema.errors import DeviceError, suggest
from orchestrator.schema.inventory import Device

Kind = Literal["microjoules", "microwatts", "millivolts_milliamps", "pmic", "battery"]
PMIC_READING = re.compile(r"(\w+)_([AV]) (?:current|volt)\(\d+\)=(\d+\.?\d*)[AV]")

# How long a case runs for each kind, and how often it is read. Batteries' gauges are the slowest.
_PACE_S: dict[Kind, tuple[float, float]] = {
    "microjoules": (0.5, 0.01),
    "microwatts": (1.5, 0.05),
    "millivolts_milliamps": (1.5, 0.05),
    "pmic": (1.5, 0.1),
    "battery": (6.0, 0.2),
}
_LONGEST_LAG_S = 2.0
"""Some servers' meters average over minutes, and would show what ran before."""
# Most of hwmon's meters are of a GPU, a disk or some rail, and would say nothing of a kernel.
_OF_THE_CPU = re.compile(r"(?<![a-z])(cpu|package|e?socket|module|vdd_in|power_meter)", re.I)
_NOT_OF_THE_CPU = re.compile(r"gpu|sysio|nvme", re.I)


@dataclass(frozen=True)
class Meter:
    name: str
    covers: str
    kind: Kind
    sources: tuple[str, ...]
    """Files whose readings are added up, or a command. Empty if this login may not read them."""
    ranges: tuple[int | None, ...] = ()
    """Where each of a counter's files starts again from 0, if that is known."""
    is_default: bool = True
    lag_s: float = 0.0
    """How old a reading may be, where the driver says."""

    @property
    def description(self) -> str:
        return f"{self.name}, which covers {self.covers}"

    @property
    def window_s(self) -> float:
        return max(_PACE_S[self.kind][0], (5 if self.kind == "microjoules" else 3) * self.lag_s)

    @property
    def period_s(self) -> float:
        return _PACE_S[self.kind][1]


def chosen_meter(device: Device, meters: Sequence[Meter]) -> Meter | None:
    readable = {meter.name: meter for meter in meters if meter.sources}
    if isinstance(device.meter, bool):
        return next((m for m in readable.values() if m.is_default and device.meter), None)
    if device.meter not in readable:
        raise DeviceError(
            f"it has no meter '{device.meter}' that this login may read. "
            + (suggest(device.meter, readable) if readable else "Remove `meter`.")
        )
    return readable[device.meter]


def meters_in(sections: Mapping[str, str]) -> tuple[Meter, ...]:
    """Returns the meters in the probe's answer, the best first."""
    classes: dict[str, dict[str, dict[str, str]]] = {
        "powercap": {},
        "hwmon": {},
        "power_supply": {},
    }
    for kind, folder, file, value in re.findall(
        r"^(powercap|hwmon|power_supply)/([^/\n]+(?:/device)?)/(\w+):(.*)",
        sections.get("meters", ""),
        re.M,
    ):
        classes[kind].setdefault(f"{sections['sysroot']}/sys/class/{kind}/{folder}", {})[file] = (
            value
        )
    found = [*_powercap(classes["powercap"]), *_hwmon(classes["hwmon"])]
    return (
        *_pmic(sections.get("pmic", "")),
        *(
            _summed(each)
            for each in grouped(found, lambda meter: (meter.name, meter.kind)).values()
        ),
        *_batteries(classes["power_supply"]),
    )


def _summed(alike: list[Meter]) -> Meter:
    """Makes one meter of several alike, which as a rule are one for each socket."""
    sources = [source for each in alike for source in each.sources]
    return replace(
        alike[0],
        covers=alike[0].covers + (f", summed over {len(alike)}" if len(alike) > 1 else ""),
        sources=tuple(sources) if all(each.sources for each in alike) else (),
        ranges=tuple(limit for each in alike for limit in each.ranges),
    )


def _unnumbered(label: str) -> str:
    return re.sub(r"(?i)(socket|package|die)[ _-]?\d+", r"\1", label).strip()


def _pmic(answer: str) -> Iterator[Meter]:
    if any(unit == "A" for _, unit, _ in PMIC_READING.findall(answer)):
        covers = (
            "the PMIC's rails (cores, memory and the rest of the board), but not USB, HATs or "
            "the PMIC's own losses"
        )
        yield Meter("pmic", covers, "pmic", ("vcgencmd pmic_read_adc",))


def _powercap(zones: Mapping[str, Mapping[str, str]]) -> Iterator[Meter]:
    """Yields the RAPL and SCMI zones. Others repeat them, or give a model's figure."""
    for folder, files in zones.items():
        if (
            not (driver := re.search(r"/(intel-rapl|arm-scmi):[^/]+$", folder))
            or "name" not in files
        ):
            continue
        zone = _unnumbered(files["name"])
        is_cpu = _names_the_cpu(zone)
        covers = "the whole CPU package" if zone == "package" else f"the zone '{zone}'"
        name, limit = f"powercap/{zone}", files.get("max_energy_range_uj", "")
        if driver[1] == "arm-scmi" and "power_uw" in files:
            yield Meter(name, covers, "microwatts", (f"{folder}/power_uw",), is_default=is_cpu)
        else:
            sources = (f"{folder}/energy_uj",) if "energy_uj" in files else ()
            ranges = (int(limit) if limit.isdecimal() else None,)
            yield Meter(name, covers, "microjoules", sources, ranges, is_cpu)


def _hwmon(chips: Mapping[str, Mapping[str, str]]) -> Iterator[Meter]:
    for folder, files in chips.items():
        chip = files.get("name", "hwmon")
        for channel, kind, names in _channels(files):
            intervals = (
                files.get(n, "") for n in ("update_interval", f"{channel}_average_interval")
            )
            lag_s = max((int(ms) / 1000 for ms in intervals if ms.isdecimal()), default=0)
            if lag_s > _LONGEST_LAG_S:
                continue
            label = files.get(f"{channel}_label") or files.get(f"{channel}_oem_info")
            place = folder.removesuffix("/device").rpartition("/")[2]
            own, covers, is_cpu = _what_it_meters(chip, label, f"{place}/{channel}")
            sources = tuple(f"{folder}/{name}" for name in names)
            yield Meter(f"{chip}/{own}", covers, kind, sources, (None,), is_cpu, lag_s)


def _what_it_meters(chip: str, label: str | None, place: str) -> tuple[str, str, bool]:
    """Returns a channel's name, what it covers, and whether that is the CPU.

    Two with no label need not be of one thing, so they go by their places and are not added up.
    """
    if chip == "power_meter" and not _OF_THE_CPU.search(label or ""):
        return place, "the machine, by its firmware's word", True
    if not label:
        return place, "whatever that sensor is wired to", _names_the_cpu(chip)
    own, is_cpu = _unnumbered(label), _names_the_cpu(label) and not _NOT_OF_THE_CPU.search(chip)
    return own, f"what the device calls '{own}'", is_cpu


def _names_the_cpu(name: str) -> bool:
    return bool(_OF_THE_CPU.search(name)) and not _NOT_OF_THE_CPU.search(name)


def _channels(files: Mapping[str, str]) -> Iterator[tuple[str, Kind, tuple[str, ...]]]:
    for file in files:
        channel, _, what = file.partition("_")
        if channel.startswith("energy") and what == "input":
            yield channel, "microjoules", (file,)
        elif channel.startswith("power") and what == (
            "input" if f"{channel}_input" in files else "average"
        ):
            yield channel, "microwatts", (file,)
        # Only of this chip, which Jetsons have, is it known that the two are of one rail.
        elif files.get("name") == "ina3221" and re.fullmatch(r"curr[123]_input", file):
            yield f"in{channel[-1]}", "millivolts_milliamps", (f"in{channel[-1]}_input", file)


def _batteries(supplies: Mapping[str, Mapping[str, str]]) -> Iterator[Meter]:
    """Yields the battery's meter, if there is just one battery.

    Its files are the status, whether each charger is online, and then the power or its factors.
    """
    own = {folder: files for folder, files in supplies.items() if files.get("scope") != "Device"}
    batteries = [folder for folder, files in own.items() if files.get("type") == "Battery"]
    chargers = [
        f"{f}/online" for f, files in own.items() if f not in batteries and "online" in files
    ]
    # Phones list further gauges of the same cell. A laptop with two drains either.
    named = [folder for folder in batteries if folder.endswith("/battery")]
    if len(named or batteries) != 1:
        return
    files = own[folder := (named or batteries)[0]]
    factors = ("power_now",) if "current_now" not in files else ("current_now", "voltage_now")
    readable = {"status", *factors} <= files.keys()
    sources = (f"{folder}/status", *chargers, *(f"{folder}/{name}" for name in factors))
    is_draining = files.get("status") == "Discharging"
    covers = "the whole device, its screen and radios too"
    yield Meter("battery", covers, "battery", sources if readable else (), is_default=is_draining)

"""Asks a device what it is, and what it already holds."""

import os
import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from orchestrator.devices.energy.meters import Meter, meters_in
from orchestrator.devices.probe.linux import linux_facts
from orchestrator.devices.probe.macos import macos_facts
from orchestrator.devices.transport.exchange import Completed
from orchestrator.devices.transport.framing import last_words, shell_script
from orchestrator.schema.errors import DeviceError
from orchestrator.schema.inventory import Cluster, Device, DeviceFacts
from orchestrator.system.files import cache_dir, machine_lock

_DEFAULT_WORKDIR = "~/.cache/orch/uploads"


@dataclass(frozen=True)
class Probe:
    facts: DeviceFacts
    home: str
    workdir: str
    lock: str
    held: dict[str, int]
    """The work folder's uploads, with their sizes. Their contents are checked before use."""
    free_bytes: int | None = None
    meters: tuple[Meter, ...] = ()

    def expanded(self, word: str) -> str:
        """Replaces a leading `~/` in a launcher's word with the device's home folder."""
        return posixpath.join(self.home, _from_home(word)) if word.startswith("~/") else word


def probe(device: Device, run: Callable[[str], Completed]) -> Probe:
    """Runs the probe on a device. A relative path starts from its home folder, as `~/` does."""
    default = str(cache_dir() / "uploads") if device.is_on_controller else _DEFAULT_WORKDIR
    workdir = device.workdir or os.environ.get("ORCH_WORKDIR") or default
    answer = run(shell_script("probe", workdir=_from_home(workdir)))
    sections = split_sections(answer.stdout.decode(errors="replace"))
    if answer.status or "held" not in sections:
        cause = f"status {answer.status}: {last_words(answer.stderr) or 'no output'}"
        raise DeviceError(f"the probe failed with {cause}. The device needs a POSIX /bin/sh.")
    listing = re.findall(r"^-r.x\S+ +\d+ +\d+ +\d+ +(\d+) .* (orch-\w+)$", sections["held"], re.M)
    held = {name: int(size) for size, name in listing}
    home, lock = sections["home"] or "/", device.lock or machine_lock()
    workdir, lock = (posixpath.join(home, _from_home(path)) for path in (workdir, lock))
    free = re.search(r"\s(\d+)\s+\d+%\s", sections.get("disk", ""))
    free_bytes = 1024 * int(free[1]) if free else None
    facts = facts_from(sections, device.pin)
    return Probe(facts, home, workdir, lock, held, free_bytes, meters_in(sections))


def split_sections(text: str) -> dict[str, str]:
    parts = re.split(r"^@(\w+)$", text.replace("\0", ""), flags=re.M)
    return {name: body.strip() for name, body in zip(parts[1::2], parts[2::2], strict=True)}


def facts_from(sections: dict[str, str], pin: bool | int | Cluster = True) -> DeviceFacts:
    core = None if isinstance(pin, bool) else pin
    readers: dict[str, Callable[[dict[str, str]], DeviceFacts]] = {
        "Linux": partial(linux_facts, pinned=core),
        "Darwin": macos_facts,
    }
    system, _, rest = sections.get("uname", "").partition(" ")
    if system not in readers:
        raise DeviceError(f"it runs '{system}'. orch measures on Linux and macOS only.")
    try:
        # Only the host's name can have spaces.
        names = zip(("hostname", "release", "machine"), rest.rsplit(" ", 2), strict=True)
        return readers[system](sections | dict(names))
    except (ValueError, KeyError) as error:
        raise DeviceError(
            f"its description of its CPU cannot be read ({error}). Check that /proc and /sys are "
            "mounted, or on a Mac that `sysctl -a` works."
        ) from None


def _from_home(path: str) -> str:
    return "." if path == "~" else path.removeprefix("~/")

"""Asks a device what it is, and what it already holds."""

import posixpath
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from orchestrator.devices.probe.linux import linux_facts
from orchestrator.devices.probe.macos import macos_facts
from orchestrator.devices.transport.base import Transport
from orchestrator.schema.errors import DeviceError
from orchestrator.schema.inventory import DeviceFacts

SCRIPTS = Path(__file__).parents[1] / "scripts"


@dataclass(frozen=True)
class Probe:
    facts: DeviceFacts
    home: str
    held: dict[str, int]
    """The files in the work folder, with their sizes."""

    def absolute(self, path: str) -> str:
        """A path on the device. A relative one starts from the home folder, as `~/` does."""
        return posixpath.join(self.home, _from_home(path))


def probe(transport: Transport, workdir: str, timeout_s: float) -> Probe:
    folder = shlex.quote(_from_home(workdir))
    setting = f"workdir={folder}" if workdir.startswith("/") else f'workdir="$HOME"/{folder}'
    answer = transport.run(f"{setting}\n{(SCRIPTS / 'probe.sh').read_text()}", timeout_s)
    sections = split_sections(answer.stdout.decode(errors="replace"))
    if answer.status or "held" not in sections:
        complaint = answer.stderr.decode(errors="replace").strip()[-300:]
        raise DeviceError(
            f"the probe failed with status {answer.status}: {complaint or 'no output'}. "
            "The device needs a POSIX /bin/sh."
        )
    listing = re.findall(r"^-\S+ +\d+ +\d+ +\d+ +(\d+) .* (orch-\w+)$", sections["held"], re.M)
    held = {name: int(size) for size, name in listing}
    return Probe(facts_from(sections), sections["home"] or "/", held)


def split_sections(text: str) -> dict[str, str]:
    parts = re.split(r"^@(\w+)$", text.replace("\0", ""), flags=re.M)
    return {name: body.strip() for name, body in zip(parts[1::2], parts[2::2], strict=True)}


def facts_from(sections: dict[str, str]) -> DeviceFacts:
    readers = {"Linux": linux_facts, "Darwin": macos_facts}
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

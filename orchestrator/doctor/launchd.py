"""`orch doctor` on a Mac: what would stop a night under launchd, though it works in Terminal."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from orchestrator.doctor.findings import Finding
from orchestrator.schema.inventory import Device
from orchestrator.schema.request import Request
from orchestrator.system import macos

_DAEMONS = Path("/Library/LaunchDaemons")


def check_launchd(request: Request, devices: Sequence[Device]) -> Iterator[Finding]:
    """It judges the installed job. With none, it judges one that would be made here."""
    if not (release := macos.release()):
        return
    agent, daemon = map(macos.installed_job, (Path.home() / "Library/LaunchAgents", _DAEMONS))
    here = [Path.cwd(), request.results, Path(request.hosts or ".")]
    if barred := macos.protected_folders([*(agent or daemon or here), *macos.own_places()]):
        # Whether Full Disk Access was given cannot be read without having it.
        yield Finding.from_message("launchd", "warning" if agent or daemon else "unknown", barred)
    else:
        yield Finding("launchd", "ok", "A night needs no folder that macOS protects.")

    remote = ", ".join(device.name for device in devices if device.is_remote)
    if not remote or release < macos.FIRST_WITH_LOCAL_NETWORK_PRIVACY:
        return
    if daemon and not agent:
        yield Finding("network", "ok", "The nightly job is a daemon, which needs no permission.")
        return
    fact = (
        f"A launchd agent needs Local Network permission for {remote}, which no command can read."
    )
    start = f"launchctl kickstart gui/$(id -u)/{macos.LAUNCHD_LABEL}"
    fix = (
        f"Start it once at the screen, and choose Allow:\n  {start}"
        if agent
        else "orch schedule launchd says how to give it; with --daemon none is needed."
    )
    yield Finding("network", "unknown", fact, fix)

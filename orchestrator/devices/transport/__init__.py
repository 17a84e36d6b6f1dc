"""Runs scripts and moves bytes through one shell, over SSH or on this machine."""

from orchestrator.devices.transport.local import LocalTransport
from orchestrator.devices.transport.shell_transport import ShellTransport
from orchestrator.schema.errors import InputError
from orchestrator.schema.inventory import Device


def transport_for(device: Device) -> ShellTransport:
    """Not yet connected. A `qemu` device is this machine, with the emulator as its launcher."""
    if device.transport != "ssh":
        return LocalTransport()
    if device.ssh is None:
        raise InputError(f"Device '{device.name}' has no address. Give it a `host`.")
    # Importing fabric takes a quarter of a second.
    from orchestrator.devices.transport.ssh import SshTransport

    return SshTransport(device.ssh)

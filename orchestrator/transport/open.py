"""Chooses the transport for a device."""

from orchestrator.errors import InputError
from orchestrator.schema.inventory import Device
from orchestrator.transport.base import Transport
from orchestrator.transport.local import LocalTransport


def transport_for(device: Device) -> Transport:
    """Not yet connected. A `qemu` device is this machine, with the emulator as its launcher."""
    if device.transport != "ssh":
        return LocalTransport()
    if device.ssh is None:
        raise InputError(f"Device '{device.name}' has no address. Give it a `host`.")
    # Importing fabric takes a quarter of a second.
    from orchestrator.transport.ssh import SshTransport

    return SshTransport(device.ssh)

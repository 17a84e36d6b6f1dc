"""Chooses the transport for a device."""

from orchestrator.devices.transport.base import Transport
from orchestrator.devices.transport.local import LocalTransport
from orchestrator.schema.errors import InputError
from orchestrator.schema.inventory import Device


def transport_for(device: Device) -> Transport:
    """Not yet connected. A `qemu` device is this machine, with the emulator as its launcher."""
    if device.transport != "ssh":
        return LocalTransport()
    if device.ssh is None:
        raise InputError(f"Device '{device.name}' has no address. Give it a `host`.")
    # Importing fabric takes a quarter of a second.
    from orchestrator.devices.transport.ssh import SshTransport

    return SshTransport(device.ssh)

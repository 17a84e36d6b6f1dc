"""Runs scripts and moves bytes through one shell, over SSH, on this machine or by a command."""

from orchestrator.devices.transport.adb import AdbTransport
from orchestrator.devices.transport.command import CommandTransport
from orchestrator.devices.transport.local import LocalTransport
from orchestrator.devices.transport.shell_transport import ShellTransport
from orchestrator.schema.errors import InputError
from orchestrator.schema.inventory import Device


def transport_for(device: Device) -> ShellTransport:
    """Makes an acquired device's transport, not yet connected. `qemu` has the local one."""
    if device.is_on_controller:
        return LocalTransport()
    if device.transport == "adb":
        return AdbTransport(device.serial)
    if device.transport == "slurm":
        return CommandTransport(device.command, "Check that it can start a step in a job.", "srun")
    if device.transport == "command":
        return CommandTransport(device.command)
    if device.ssh is None:
        raise InputError(f"Device '{device.name}' has no address. Give it a `host`.")
    # Importing fabric takes a quarter of a second.
    from orchestrator.devices.transport.ssh import SshTransport

    return SshTransport(device.ssh)

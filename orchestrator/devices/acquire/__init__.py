"""Borrows a device from whatever schedules it, and gives it back."""

from contextlib import AbstractContextManager, nullcontext

from orchestrator.devices.acquire.labgrid import reserved
from orchestrator.devices.acquire.lease import Lease, Wait
from orchestrator.devices.acquire.slurm import allocated
from orchestrator.schema.inventory import Device


def acquire(device: Device, wait: Wait, board: str | None = None) -> AbstractContextManager[Lease]:
    """Waits for a board, yields how to reach it, and gives it back.

    `board` asks for one node or place, among those that the device stands for.
    """
    if device.transport == "slurm":
        return allocated(device, wait, board)
    return reserved(device, wait, board) if device.labgrid else nullcontext(Lease(device))

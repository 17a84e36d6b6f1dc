"""A place from labgrid: reserved, waited for, acquired, and reached by its NetworkService."""

import fcntl
import os
import re
import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.devices.acquire.lease import Lease, Wait
from orchestrator.display.units import listed
from orchestrator.schema.errors import AccessError, DeviceError, LinkError, RevokedError, suggest
from orchestrator.schema.inventory import Device, SshAddress
from orchestrator.system.files import state_dir
from orchestrator.system.process import user_name

if TYPE_CHECKING:
    from orchestrator.devices.acquire.coordinator import Coordinator, PlaceInfo

_POLL_S = 1.0
_BRIEF_S = 3.0
"""For requests that hold up a visit, or its end."""


@contextmanager
def reserved(device: Device, wait: Wait, place: str | None) -> Iterator[Lease]:
    try:
        from orchestrator.devices.acquire.coordinator import Coordinator
    except ImportError:
        raise DeviceError(
            "It needs labgrid 25 or newer. In orch's checkout, run: pip install '.[labgrid]'"
        ) from None
    address = os.environ.get("LG_COORDINATOR") or "127.0.0.1"
    with _claim() as claim:
        host = os.environ.get("LG_HOSTNAME") or socket.gethostname()
        owner = f"{host}/{os.environ.get('LG_USERNAME') or user_name()}+{claim.name}"
        coordinator = Coordinator(address, owner, wait.timeout_s)
        tags = _settled({"name": place} if place else device.labgrid or {}, coordinator.places())
        try:
            claim.write_text(address)
            place = _wait_for(coordinator, tags, wait)
            reached = {"member": place, "ssh": _address(device, coordinator, place)}
            check = partial(_check, Coordinator(address, owner, _BRIEF_S), place, owner)
            yield Lease(device.model_copy(update=reached), check, ends_unnoticed=True)
        finally:
            # If this fails the claim stays, and the next run tries again.
            with suppress(DeviceError):
                _free(Coordinator(address, owner, _BRIEF_S), claim)


@contextmanager
def _claim() -> Iterator[Path]:
    """Yields a file that stays locked while this run lives.

    The name under which the run holds a place ends in the file's, and the file names the
    coordinator.
    """
    (folder := state_dir() / "labgrid").mkdir(parents=True, exist_ok=True)
    path = folder / f"orch-{secrets.token_hex(6)}"
    with path.open("x") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield path
        finally:
            if not os.fstat(file.fileno()).st_size:
                path.unlink()


def _free_dead_runs(coordinator: "Coordinator") -> None:
    for claim in (state_dir() / "labgrid").glob("orch-*"):
        with suppress(BlockingIOError, FileNotFoundError), claim.open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            if file.read():
                _free(coordinator, claim)


def _free(coordinator: "Coordinator", claim: Path) -> None:
    """Gives up all that is held under a claim's name.

    The reservation goes first, or it would get the place again.
    """
    is_here = False
    for token, owner in coordinator.reservations().items():
        if owner.endswith(claim.name):
            is_here = True
            with suppress(AccessError):  # Another run has just cancelled it.
                coordinator.cancel(token)
    for place in coordinator.places():
        if place.holder and place.holder.endswith(claim.name):
            is_here = True
            coordinator.release(place.name, place.holder)
    if is_here or claim.read_text() == coordinator.address:
        claim.unlink(missing_ok=True)


def _check(coordinator: "Coordinator", place: str, owner: str) -> None:
    """Raises if the place was taken away. A silent coordinator has given it to nobody else."""
    with suppress(LinkError):
        if (place, owner) not in [(each.name, each.holder) for each in coordinator.places()]:
            raise RevokedError(f"labgrid's place {place} was taken away from this run.")


def _fitting(tags: dict[str, str], places: list["PlaceInfo"]) -> list["PlaceInfo"]:
    return [each for each in places if tags.items() <= {**each.tags, "name": each.name}.items()]


def _settled(tags: dict[str, str], places: list["PlaceInfo"]) -> dict[str, str]:
    """Returns the tags with an alias resolved, and raises if no place has them.

    labgrid would let a reservation that nothing fits wait for ever.
    """
    names = {alias: each.name for each in places for alias in each.aliases}
    names |= {each.name: each.name for each in places}
    if name := tags.get("name"):
        if name not in names:
            raise DeviceError(f"labgrid has no place '{name}'. {suggest(name, names)}")
        tags = tags | {"name": names[name]}
    if not _fitting(tags, places):
        wanted = ", ".join(f"{tag}={value}" for tag, value in tags.items())
        raise DeviceError(f"No place has the tags {wanted}. See: labgrid-client -v places")
    return tags


def _wait_for(coordinator: "Coordinator", tags: dict[str, str], wait: Wait) -> str:
    _free_dead_runs(coordinator)
    token = coordinator.reserve(tags)
    while True:
        try:
            if not (place := coordinator.allocation(token)):
                held = [
                    f"{each.name} ({f'held by {each.holder}' if each.holder else 'reserved'})"
                    for each in _fitting(tags, coordinator.places())
                ]
                what_for = f"for labgrid's place {listed(held)}"
                _free_dead_runs(coordinator)
            elif not (refusal := _refusal(coordinator, place)):
                return place
            else:
                what_for = f"for labgrid's place {place} ({refusal})"
        except LinkError:
            what_for = "for labgrid's coordinator to answer again"
        wait.pause(_POLL_S, what_for)


def _refusal(coordinator: "Coordinator", place: str) -> str | None:
    """Acquires a place, or returns why not, as when one that shares its resources is in use."""
    try:
        coordinator.acquire(place)
    except AccessError as error:
        return str(error).rstrip(".")
    return None


def _address(device: Device, coordinator: "Coordinator", place: str) -> SshAddress:
    """Returns the place's SSH address. The inventory's user and port overrule its own."""
    assert device.ssh
    if not (services := coordinator.services(place)):
        raise DeviceError(
            f"labgrid's place {place} has no NetworkService. Check its matches and that its "
            f"exporter runs: labgrid-client -p {place} show"
        )
    service = services[0]
    jump_host = service.proxy or os.environ.get("LG_PROXY") or None
    if jump_host and not re.fullmatch(r"\w[\w.:@-]*", jump_host):
        raise DeviceError(f"{jump_host!r} cannot be a jump host. Check the exporter and LG_PROXY.")
    login = {"user": device.ssh.user or service.username, "port": device.ssh.port or service.port}
    return device.ssh.model_copy(update={"host": service.address, "jump_host": jump_host, **login})

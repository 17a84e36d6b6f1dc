"""The socket under paramiko. It keeps the deadline, as paramiko does not on a frozen link."""

import errno
import math
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from orchestrator.devices.transport.ssh.budget import Budget
from orchestrator.devices.transport.ssh.config import Settings
from orchestrator.schema.errors import DeviceError, LinkError

_FAMILIES = {"inet": socket.AF_INET, "inet6": socket.AF_INET6}
_QUICKACK: int | None = getattr(socket, "TCP_QUICKACK", None)


class Wire(socket.socket):
    deadline = math.inf
    """A call that is still blocked at this time cuts the link."""
    expired = False

    def send(self, data: Any, flags: int = 0) -> int:
        with self._deadline_kept():
            return super().send(data, flags)

    def recv(self, size: int, flags: int = 0) -> bytes:
        with self._deadline_kept():
            data = super().recv(size, flags)
        # Until a session starts, sshd holds each small packet until the last is acknowledged.
        if data and _QUICKACK and self.family != socket.AF_UNIX:
            self.setsockopt(socket.IPPROTO_TCP, _QUICKACK, 1)
        return data

    def cut(self) -> None:
        """paramiko's thread sees the end of file, wakes whoever waits, and closes the socket."""
        with suppress(OSError):
            self.shutdown(socket.SHUT_RDWR)

    def failure(self) -> DeviceError | None:
        """Why the link ended before the login, where more is known than that it did."""
        return None

    @contextmanager
    def _deadline_kept(self) -> Iterator[None]:
        try:
            yield
        except TimeoutError:
            if time.monotonic() > self.deadline:
                self.expired = True
                self.cut()
            raise


def dial(settings: Settings, budget: Budget) -> Wire:
    addresses = _look_up(settings, budget)
    failures: list[OSError] = []
    for index, (family, *_, address) in enumerate(addresses):
        # A silent IPv6 address must leave time for the IPv4 one.
        share = budget.part(budget.left_s / (len(addresses) - index))
        try:
            return _connect(family, address, settings["bindaddress"], share)
        except OSError as error:
            failures.append(error)
    if any(isinstance(failure, ConnectionRefusedError) for failure in failures):
        raise LinkError(
            f"The connection to {settings.endpoint} was refused. "
            "Check the port, and that sshd runs there (on a Mac, Remote Login)."
        )
    advice = "Check the device's power and network."
    if isinstance(failures[-1], TimeoutError):
        raise LinkError(f"Connecting to {settings.endpoint} timed out. {advice}")
    if failures[-1].errno == errno.EHOSTUNREACH and sys.platform == "darwin":
        advice += " Allow your terminal under Privacy & Security > Local Network."
    raise LinkError(f"Cannot reach {settings.endpoint}: {failures[-1].strerror}. {advice}")


def _look_up(settings: Settings, budget: Budget) -> list[Any]:
    host, family = settings.host, _FAMILIES.get(settings["addressfamily"], socket.AF_UNSPEC)
    try:
        return budget.call(
            lambda: socket.getaddrinfo(host, settings.port, family, socket.SOCK_STREAM)
        )
    except TimeoutError:
        raise LinkError(f"Looking up the name '{host}' timed out. Check your DNS.") from None
    except (OSError, UnicodeError) as error:
        temporary = isinstance(error, socket.gaierror) and error.errno == socket.EAI_AGAIN
        raise (LinkError if temporary else DeviceError)(
            f"The name '{host}' does not resolve. Check `host` and your ssh config."
        ) from None


def _connect(family: int, address: Any, source: str, budget: Budget) -> Wire:
    with ExitStack() as on_failure:
        wire = on_failure.enter_context(Wire(family))
        wire.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        wire.settimeout(budget.total_s + 1)
        if source:
            wire.bind((source, 0))
        budget.call(lambda: wire.connect(address))
        on_failure.pop_all()
    return wire

"""A TCP connection within a deadline, with each way of failing named."""

import errno
import ipaddress
import os
import selectors
import socket
import sys
import threading
from concurrent.futures import Future, wait
from contextlib import ExitStack, suppress
from typing import Any

from orchestrator.devices.transport.ssh.budget import Budget
from orchestrator.devices.transport.ssh.config import Settings
from orchestrator.schema.errors import DeviceError, LinkError

_FAMILIES = {"inet": socket.AF_INET, "inet6": socket.AF_INET6}
_Address = tuple[socket.AddressFamily, socket.SocketKind, int, str, Any]


def dial(settings: Settings, budget: Budget) -> socket.socket:
    addresses = _look_up(settings, budget)
    failure: OSError = TimeoutError()
    for index, address in enumerate(addresses):
        # A silent IPv6 address must leave time for the IPv4 one.
        share = budget.part(budget.left_s / (len(addresses) - index))
        try:
            return _connect(address, settings.get("bindaddress"), share)
        except OSError as error:
            if not isinstance(failure, ConnectionRefusedError):
                failure = error
    raise LinkError(_explain(failure, settings.endpoint))


def _look_up(settings: Settings, budget: Budget) -> list[_Address]:
    family = _FAMILIES.get(settings.get("addressfamily") or "", socket.AF_UNSPEC)
    answer: Future[list[_Address]] = Future()

    def ask() -> None:
        try:
            found = socket.getaddrinfo(settings.host, settings.port, family, socket.SOCK_STREAM)
            answer.set_result(list(found))
        except (OSError, UnicodeError) as error:
            answer.set_exception(error)

    if _is_numeric(settings.host):
        ask()
    else:
        # The resolver takes no deadline and cannot be interrupted.
        threading.Thread(target=ask, daemon=True).start()
    if not any(wait([answer], wait_s).done for wait_s in budget.ticks()):
        raise LinkError(f"Looking up the name '{settings.host}' timed out. Check your DNS.")
    if error := answer.exception():
        temporary = isinstance(error, socket.gaierror) and error.errno == socket.EAI_AGAIN
        raise (LinkError if temporary else DeviceError)(
            f"The name '{settings.host}' does not resolve. Check `host` and your ssh config."
        )
    return answer.result()


def _is_numeric(host: str) -> bool:
    with suppress(ValueError):
        return bool(ipaddress.ip_address(host))
    return False


def _connect(address: _Address, source: str | None, budget: Budget) -> socket.socket:
    family, kind, protocol, _, target = address
    with ExitStack() as on_failure, selectors.PollSelector() as selector:
        sock = on_failure.enter_context(socket.socket(family, kind, protocol))
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sock.setblocking(False)
        if source:
            sock.bind((source, 0))
        with suppress(BlockingIOError):
            sock.connect(target)
        selector.register(sock, selectors.EVENT_WRITE)
        if not any(selector.select(wait_s) for wait_s in budget.ticks()):
            raise TimeoutError
        if code := sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            raise OSError(code, os.strerror(code))
        on_failure.pop_all()
        return sock


def _explain(error: OSError, endpoint: str) -> str:
    if isinstance(error, ConnectionRefusedError):
        return (
            f"The connection to {endpoint} was refused. "
            "Check the port, and that sshd runs there (on a Mac, Remote Login)."
        )
    advice = "Check the device's power and network."
    if isinstance(error, TimeoutError):
        return f"Connecting to {endpoint} timed out. {advice}"
    if error.errno == errno.EHOSTUNREACH and sys.platform == "darwin":
        advice += " Allow your terminal under Privacy & Security > Local Network."
    return f"Cannot reach {endpoint}: {error.strerror}. {advice}"

"""The socket under paramiko, direct or to a proxy. It keeps the deadline, as paramiko does not."""

import errno
import math
import os
import re
import shlex
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from orchestrator.devices.transport.framing import last_words
from orchestrator.devices.transport.ssh.budget import Budget
from orchestrator.devices.transport.ssh.config import Settings, flags_of
from orchestrator.schema.errors import AccessError, DeviceError, LinkError
from orchestrator.schema.inventory import SshAddress
from orchestrator.system import macos, resolver
from orchestrator.system.process import kill_group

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
        """Says why the link ended before the login, where more is known than that it did."""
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
    for index, address in enumerate(addresses):
        # A silent IPv6 address must leave time for the IPv4 one.
        share = budget.part(budget.left_s / (len(addresses) - index))
        try:
            return _connect(address, settings["bindaddress"], share)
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
    if any(failure.errno == errno.EHOSTUNREACH for failure in failures):
        advice += _local_network_advice()
    raise LinkError(f"Cannot reach {settings.endpoint}: {failures[-1].strerror}. {advice}")


def _local_network_advice() -> str:
    if (macos.release() or 0) < macos.FIRST_WITH_LOCAL_NETWORK_PRIVACY:
        return ""
    return (
        f" macOS says so too when it withholds a permission: in {macos.LOCAL_NETWORK_SETTINGS}, "
        "allow your terminal or, for a launchd agent, Python. A daemon needs none: "
        "orch schedule launchd --daemon."
    )


def _look_up(settings: Settings, budget: Budget) -> list[resolver.Address]:
    host, family = settings.host, _FAMILIES.get(settings["addressfamily"], socket.AF_UNSPEC)
    try:
        return budget.call(lambda: resolver.look_up(host, settings.port, family, budget.left_s))
    except TimeoutError:
        raise LinkError(f"Looking up the name '{host}' timed out. Check your DNS.") from None
    except (OSError, UnicodeError) as error:
        temporary = isinstance(error, socket.gaierror) and error.errno == socket.EAI_AGAIN
        raise (LinkError if temporary else DeviceError)(
            f"The name '{host}' does not resolve. Check `host` and your ssh config."
            + (_local_network_advice() if host.rstrip(".").endswith(".local") else "")
        ) from None


def _connect(address: resolver.Address, source: str, budget: Budget) -> Wire:
    with ExitStack() as on_failure:
        wire = on_failure.enter_context(Wire(address.family))
        wire.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        wire.settimeout(budget.total_s + 1)
        if source:
            wire.bind(resolver.look_up(source, 0, address.family, budget.left_s)[0].place)
        budget.call(lambda: wire.connect(address.place))
        on_failure.pop_all()
    return wire


_HOP = re.compile(r"(?:ssh://)?(?:(?P<user>.+)@)?\[?(?P<host>.+?)\]?(?::(?P<port>\d+))?")
# With ControlMaster=no an open master is still used, but none is left behind.
_JUMP_OPTIONS = ("BatchMode=yes", "StrictHostKeyChecking=yes", "ControlMaster=no", "LogLevel=INFO")


class Proxy(Wire):
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._jumps = settings.expand(settings["proxyjump"])
        command = ["/bin/sh", "-c", f"exec {settings.expand(settings['proxycommand'])}"]
        if self._jumps:
            options = [f"-o{option}" for option in _JUMP_OPTIONS]
            command = ["ssh", *options, f"-W[{settings.host}]:{settings.port}", *self._last_hop()]
        try:
            self._log = tempfile.TemporaryFile()  # noqa: SIM115
            ours, theirs = socket.socketpair()
            super().__init__(fileno=ours.detach())
            with theirs:
                # With no terminal and no askpass, no ssh further down the chain can prompt.
                self._process = subprocess.Popen(
                    command,
                    stdin=theirs.fileno(),
                    stdout=theirs.fileno(),
                    stderr=self._log,
                    env={**os.environ, "SSH_ASKPASS_REQUIRE": "never", "SSH_ASKPASS": "false"},
                    start_new_session=True,
                )
        except OSError as error:
            raise DeviceError(f"Cannot start the proxy program: {error.strerror}.") from None

    def cut(self) -> None:
        super().cut()
        kill_group(self._process)
        self._log.close()

    def failure(self) -> DeviceError | None:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(0.5)
        if self._log.closed or not self._process.returncode:
            return None
        size = os.fstat(self._log.fileno()).st_size
        log = os.pread(self._log.fileno(), 8192, max(0, size - 8192))
        if self._jumps:
            return self._jump_failure(log)
        # A ProxyCommand may hold a secret, so neither it nor its output is quoted.
        refused = re.search(rb"Host key verification failed|Permission denied \(", log)
        return (AccessError if refused else LinkError)(
            f"The ProxyCommand ended with status {self._process.returncode}. "
            f"To see why: {self._settings.command()}"
        )

    def _last_hop(self) -> list[str]:
        earlier, _, last = self._jumps.rpartition(",")
        hop = _HOP.fullmatch(last)
        assert hop, "ssh -G has checked the syntax"
        port, config = int(hop["port"] or 0), self._settings.address.ssh_config
        address = SshAddress(host=hop["host"], user=hop["user"], port=port, ssh_config=config)
        return [*flags_of(address), *(["-J", earlier] if earlier else []), "--", address.host]

    def _jump_failure(self, log: bytes) -> DeviceError:
        by_hand = shlex.join(["ssh", *self._last_hop(), "true"])
        subject = f"jump host {self._jumps}"
        if b"IDENTIFICATION HAS CHANGED" in log:
            removal = re.search(rb"ssh-keygen -f .*", log)
            return AccessError(
                f"The host key of {subject} has changed. If you know why, remove the old one: "
                f"{last_words(removal[0]) if removal else by_hand}"
            )
        if b"Host key verification failed" in log:
            return AccessError(
                f"The host key of {subject} is unknown. See that its `UserKnownHostsFile` is not "
                f"/dev/null, then check and accept the key with: {by_hand}"
            )
        if re.search(rb"Permission denied|Too many authentication failures", log):
            return AccessError(
                f"The login to {subject} was refused. Load its key with ssh-add, and try: {by_hand}"
            )
        advice = _local_network_advice() if b"No route to host" in log else ""
        return LinkError(
            f"Cannot reach {self._settings.endpoint} through {subject} ({last_words(log)})."
            f"{advice} Try: {self._settings.command()}"
        )

"""One connection to a server, from its socket to its login."""

import math
import time
from contextlib import suppress
from functools import partial

import fabric
import paramiko

from orchestrator.devices.transport.framing import last_words
from orchestrator.devices.transport.ssh.budget import Budget
from orchestrator.devices.transport.ssh.config import Settings
from orchestrator.devices.transport.ssh.host_keys import HostKeyPolicy
from orchestrator.devices.transport.ssh.identities import Keyring
from orchestrator.devices.transport.ssh.login import Login
from orchestrator.devices.transport.ssh.protocol import LINK_ERRORS, Peer
from orchestrator.devices.transport.ssh.proxy import Proxy, needs_proxy
from orchestrator.devices.transport.ssh.shells import ShellPool
from orchestrator.devices.transport.ssh.tcp import dial
from orchestrator.devices.transport.ssh.wire import Wire
from orchestrator.schema.errors import DeviceError, LinkError

PING_S = 2.0
_SPARE_SHELLS = 3
"""A visit's probe, upload and measurement."""


class Link:
    shells: ShellPool

    def __init__(self, settings: Settings, budget: Budget) -> None:
        self._settings = settings
        try:
            self._proxy = Proxy(settings) if needs_proxy(settings) else None
        except OSError as error:
            raise DeviceError(f"Cannot start the proxy program: {error.strerror}.") from None
        self.wire = Wire(self._proxy.socket if self._proxy else dial(settings, budget))
        self._peer: Peer | None = None

    def log_in(self, policy: HostKeyPolicy, keyring: Keyring, budget: Budget) -> None:
        # Everything is resolved already, so fabric is given no config and no name to interpret.
        # A Connection writes to its Config, so threads cannot share one.
        connection = fabric.Connection(
            "device",
            user=self._settings.user,
            config=fabric.Config(ssh_config=paramiko.SSHConfig(), lazy=True),
            connect_kwargs={
                "sock": self.wire,
                "transport_factory": partial(Peer, order=policy.order),
                "auth_strategy": Login(self._settings, keyring, budget),
            },
        )
        connection.client.set_missing_host_key_policy(policy)
        self.wire.deadline = budget.deadline
        try:
            connection.open()
        except (*LINK_ERRORS, ValueError, KeyError, IndexError) as error:
            # The last three are how paramiko's parsers report a malformed packet.
            budget.raise_if_stopped()
            raise self._explain(error) from None
        self.wire.deadline = math.inf
        self._peer = connection.transport
        self.shells = ShellPool(connection.transport, _SPARE_SHELLS)

    def answers(self) -> bool:
        """Whether the server replies to a keepalive. If not, the link is cut."""
        asked_at = time.monotonic()
        self.wire.deadline = asked_at + PING_S
        if self._peer:
            with suppress(*LINK_ERRORS):
                self._peer.ping()
            while self._peer.is_active() and self.wire.heard_at < asked_at:
                time.sleep(0.01)
        self.wire.deadline = math.inf
        return self.wire.heard_at >= asked_at

    def close(self) -> None:
        # paramiko's thread sees the end of file, wakes whoever waits, and ends.
        self.wire.cut()
        if self._proxy:
            self._proxy.close()

    def _explain(self, error: Exception) -> DeviceError:
        endpoint = self._settings.endpoint
        try_it = f"Try: {self._settings.command()}"
        if self.wire.expired or isinstance(error, TimeoutError):
            step = "the login stalled" if self.wire.heard_at > 0 else "no SSH server answered"
            return LinkError(f"Connecting to {endpoint} timed out: {step}. {try_it}")
        if isinstance(error, paramiko.ssh_exception.IncompatiblePeer):
            return DeviceError(
                f"{endpoint} offers no algorithm that orch accepts "
                f"({last_words(str(error).encode())}). Update its SSH server."
            )
        if self._proxy and (failure := self._proxy.failure()):
            return failure
        return LinkError(
            f"The link to {endpoint} was cut before the login was complete. "
            f"Check that this is an SSH server's port. {try_it}"
        )

"""The SSH transport: connecting with retries, and keeping each request's deadline."""

import logging
import math
import random
import time
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

import fabric
import paramiko

from orchestrator.devices.transport.exchange import (
    Completed,
    ConnectionLostError,
    OverdueError,
    Request,
    Shell,
)
from orchestrator.devices.transport.shell_transport import ShellTransport
from orchestrator.devices.transport.ssh.budget import Budget
from orchestrator.devices.transport.ssh.config import Settings
from orchestrator.devices.transport.ssh.host_keys import HostKeyPolicy
from orchestrator.devices.transport.ssh.login import Login
from orchestrator.devices.transport.ssh.shell import LINK_ERRORS, ChannelShell, SignalsAsStatuses
from orchestrator.devices.transport.ssh.wire import Proxy, Wire, dial
from orchestrator.schema.errors import DeviceError, LinkError
from orchestrator.schema.inventory import SshAddress

# Without a handler, the logging module prints paramiko's tracebacks on stderr.
logging.getLogger("paramiko").addHandler(logging.NullHandler())
logging.getLogger("paramiko").propagate = False

_BACK_OFF_S = (0.2, 0.6, 1.5)
_MIN_ATTEMPT_S = 15.0
"""Long enough for an sshd that waits for a reverse look-up."""
_PING_S = 2.0
_ALGORITHM_REMEDIES = {
    "cipher": "Add aes256-gcm@openssh.com to `Ciphers` in its sshd_config",
    "kex": "Add curve25519-sha256@libssh.org to `KexAlgorithms` in its sshd_config",
    "mac": "Add hmac-sha2-256-etm@openssh.com to `MACs` in its sshd_config",
    "host key": "Give it an Ed25519 host key, and allow that in its `HostKeyAlgorithms`",
}


class _ParamikoTransport(paramiko.Transport):
    def __init__(self, policy: HostKeyPolicy, sock: Wire, **options: Any) -> None:
        super().__init__(sock, packetizer_class=SignalsAsStatuses, **options)
        self._policy = policy
        # paramiko checks a separate MAC in Python, byte by byte; GCM needs none.
        security = self.get_security_options()
        security.ciphers = sorted(security.ciphers, key=lambda name: "gcm" not in name)
        # The wire keeps the deadline; these would only race with it.
        self.banner_timeout = self.handshake_timeout = 3600

    @property
    def preferred_keys(self) -> tuple[str, ...]:
        return tuple(sorted(super().preferred_keys, key=self._policy.rank))


class SshTransport(ShellTransport):
    """`connect` may be called again after a LinkError. `close` is final."""

    def __init__(self, address: SshAddress) -> None:
        super().__init__()
        self._address = address
        self._wire: Wire | None = None
        self._peer: _ParamikoTransport | None = None

    def connect(self, timeout_s: float) -> None:
        self._cut()
        budget = Budget(timeout_s, self._closed)
        settings = Settings(self._address, budget)
        with ExitStack() as until:
            self._keep_trying(
                settings, HostKeyPolicy(settings), Login(settings, budget, until), budget
            )

    def _keep_trying(
        self, settings: Settings, policy: HostKeyPolicy, login: Login, budget: Budget
    ) -> None:
        first_hop = settings["proxyjump"].split(",")[0].rpartition("@")[2]
        proxy = first_hop or settings["proxycommand"]
        attempt_s = float(settings["connecttimeout"] or 0) or max(
            _MIN_ATTEMPT_S, budget.total_s / 2
        )
        pauses_s = [pause_s * random.uniform(0.8, 1.2) for pause_s in _BACK_OFF_S]
        while True:
            keys_left = len(login.untried)
            try:
                with budget.turn_at(proxy or settings.endpoint):
                    attempt = budget.part(attempt_s)
                    self._wire = Proxy(settings) if proxy else dial(settings, attempt)
                    self._wire.deadline = attempt.deadline
                    return self._log_in(self._wire, settings, policy, login)
            except LinkError:
                # A server hangs up after a few wrong keys. The others need not wait.
                if len(login.untried) < keys_left:
                    pauses_s.insert(0, 0)
                # An attempt with no time to succeed would hide the real cause behind a timeout.
                if not pauses_s or budget.left_s < pauses_s[0] + 0.5:
                    raise
                self._closed.wait(pauses_s.pop(0))

    def close(self) -> None:
        self._closed.set()
        self._cut()
        super().close()

    def _log_in(self, wire: Wire, settings: Settings, policy: HostKeyPolicy, login: Login) -> None:
        # Everything is resolved already, so fabric is given no config and no name to interpret.
        # A Connection writes to its Config, so threads cannot share one.
        config = fabric.Config(ssh_config=paramiko.SSHConfig(), lazy=True)
        parts = {
            "sock": wire,
            "transport_factory": partial(_ParamikoTransport, policy),
            "auth_strategy": login,
        }
        connection = fabric.Connection("device", settings.user, config=config, connect_kwargs=parts)
        connection.client.set_missing_host_key_policy(policy)
        try:
            self._raise_if_closed()
            connection.open()
            self._peer, wire.deadline = connection.transport, math.inf
        except (*LINK_ERRORS, ValueError, KeyError, IndexError) as error:
            # The last three are how paramiko's parsers report a malformed packet.
            self._raise_if_closed()
            raise _login_failure(error, wire, connection.client.get_transport(), settings) from None
        finally:
            if not self._peer:
                wire.cut()

    def _cut(self) -> None:
        self._peer = None
        if self._wire:
            self._wire.cut()

    def _start_shell(self, deadline: float) -> Shell:
        self._check(deadline)
        if not (peer := self._peer):
            raise ConnectionLostError
        try:
            return Budget(deadline - time.monotonic(), self._closed).call(
                lambda: ChannelShell(peer)
            )
        except TimeoutError:
            raise OverdueError from None

    def _check(self, deadline: float) -> None:
        super()._check(deadline)
        if self._wire:
            self._wire.deadline = deadline + _PING_S

    def _perform(self, request: Request) -> Completed:
        try:
            return super()._perform(request)
        finally:
            if self._wire:
                self._wire.deadline = math.inf

    def _link_answers(self) -> bool:
        if not (peer := self._peer):
            return False
        # With no reply by then, the wire cuts the link.
        self._check(time.monotonic())
        with suppress(*LINK_ERRORS):
            peer.global_request("keepalive@openssh.com")
        return peer.is_active() and not self._link_froze()

    def _link_froze(self) -> bool:
        return self._wire is not None and self._wire.expired


def _login_failure(
    error: Exception, wire: Wire, peer: _ParamikoTransport | None, settings: Settings
) -> DeviceError:
    endpoint, try_it = settings.endpoint, f"Try: {settings.command()}"
    if wire.expired:
        step = "the login stalled" if peer and peer.remote_version else "no SSH server answered"
        return LinkError(f"Connecting to {endpoint} timed out: {step}. {try_it}")
    if isinstance(error, paramiko.ssh_exception.IncompatiblePeer):
        remedies = (remedy for kind, remedy in _ALGORITHM_REMEDIES.items() if kind in str(error))
        return DeviceError(
            f"{endpoint} and orch have no algorithm in common: {str(error)!r}. "
            f"{next(remedies, 'Update its SSH server')}."
        )
    return wire.failure() or LinkError(
        f"The link to {endpoint} was cut before the login was complete. "
        f"Check that this is an SSH server's port. {try_it}"
    )

"""The SSH transport: connecting with retries, and keeping each request's deadline."""

import math
import random
from contextlib import suppress

from orchestrator.devices.transport.base import Completed
from orchestrator.devices.transport.exchange import ConnectionLostError, Request, Shell
from orchestrator.devices.transport.shell_transport import ShellTransport
from orchestrator.devices.transport.ssh.budget import Budget
from orchestrator.devices.transport.ssh.config import Settings, resolve
from orchestrator.devices.transport.ssh.host_keys import HostKeyPolicy
from orchestrator.devices.transport.ssh.identities import Keyring, gather_keys
from orchestrator.devices.transport.ssh.link import PING_S, Link
from orchestrator.devices.transport.ssh.login import OutOfTriesError
from orchestrator.devices.transport.ssh.proxy import first_server
from orchestrator.devices.transport.ssh.slots import connect_slot
from orchestrator.schema.errors import LinkError
from orchestrator.schema.inventory import SshAddress

_BACK_OFF_S = (0.2, 0.6, 1.5)
_MIN_ATTEMPT_S = 15.0
"""Long enough for an sshd that waits for a reverse look-up."""


class SshTransport(ShellTransport):
    """`connect` may be called again after a LinkError. `close` is final."""

    def __init__(self, address: SshAddress) -> None:
        super().__init__()
        self._address = address
        self._link: Link | None = None

    def connect(self, timeout_s: float) -> None:
        self._drop_link()
        budget = Budget(timeout_s, self._closed)
        settings = resolve(self._address, budget)
        policy = HostKeyPolicy(settings)
        keyring = gather_keys(settings, budget)
        pauses_s = [pause_s * random.uniform(0.8, 1.2) for pause_s in _BACK_OFF_S]
        while True:
            try:
                with suppress(OutOfTriesError):
                    return self._attempt(settings, policy, keyring, budget)
            except LinkError:
                # An attempt with no time to succeed would hide the real cause behind a timeout.
                if not pauses_s or budget.left_s < pauses_s[0] + 0.5:
                    raise
                self._closed.wait(pauses_s.pop(0))

    def close(self) -> None:
        self._closed.set()
        self._drop_link()

    def _attempt(
        self, settings: Settings, policy: HostKeyPolicy, keyring: Keyring, budget: Budget
    ) -> None:
        with connect_slot(first_server(settings), budget):
            configured_s = float(settings.get("connecttimeout") or 0)
            attempt = budget.part(configured_s or max(_MIN_ATTEMPT_S, budget.total_s / 2))
            self._link = link = Link(settings, attempt)
            try:
                self._raise_if_closed()
                link.log_in(policy, keyring, attempt)
            except BaseException:
                self._drop_link()
                link.close()
                raise

    def _drop_link(self) -> None:
        link, self._link = self._link, None
        if link:
            link.close()

    def _start_shell(self, deadline: float) -> Shell:
        self._check(deadline)
        if not (link := self._link):
            raise ConnectionLostError
        return link.shells.take(deadline)

    def _check(self, deadline: float) -> None:
        super()._check(deadline)
        if link := self._link:
            link.wire.deadline = deadline + PING_S

    def _perform(self, request: Request) -> Completed:
        try:
            return super()._perform(request)
        finally:
            if link := self._link:
                link.wire.deadline = math.inf
                link.wire.quick_acks = False

    def _link_answers(self) -> bool:
        link = self._link
        return link is not None and link.answers()

    def _link_froze(self) -> bool:
        link = self._link
        return link is not None and link.wire.expired

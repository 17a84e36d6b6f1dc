"""Logging in with keys. Nothing prompts."""

import threading

import paramiko
from paramiko.ssh_exception import BadAuthenticationType, PartialAuthentication

from orchestrator.devices.transport.ssh.budget import Budget
from orchestrator.devices.transport.ssh.config import Settings
from orchestrator.devices.transport.ssh.identities import gather_identities
from orchestrator.schema.errors import AccessError


class Login:
    """A paramiko auth strategy that goes on from one connection to the next."""

    def __init__(self, settings: Settings, budget: Budget) -> None:
        self._settings = settings
        self._methods = ["publickey"]
        self._refused: list[str] = []
        self._problems: list[str] = []
        self.untried = gather_identities(settings, budget, self._problems)

    def authenticate(self, transport: paramiko.Transport) -> None:
        if not self.untried:
            try:
                # Some servers, such as Tailscale's, know the user without a key.
                if not transport.auth_none(self._settings.user):
                    return
            except BadAuthenticationType as error:
                self._methods = error.allowed_types
        at_start = len(self.untried)
        while self.untried and "publickey" in self._methods:
            if self._offer(transport, is_first=len(self.untried) == at_start):
                return
        raise self._refusal()

    def _offer(self, transport: paramiko.Transport, is_first: bool) -> bool:
        # Left to wait by itself, paramiko reports a cut link as a refused key.
        answered = threading.Event()
        transport.auth_publickey(self._settings.user, self.untried[0], answered)
        while not answered.wait(0.1) and transport.is_active():
            pass
        if transport.is_authenticated():
            return True
        match error := transport.get_exception():
            # A server that takes its leave at a later key may not have looked at it.
            case None if is_first or transport.is_active():
                self._refused.append(self.untried[0].label)
            case BadAuthenticationType():
                self._methods = error.allowed_types
            case PartialAuthentication():
                self._methods = error.allowed_types
                self._problems.append("A key was accepted, but is not enough on its own.")
            case paramiko.AuthenticationException():
                self._problems.append(str(error))
            case _:
                raise error or EOFError
        self.untried.pop(0)
        return False

    def _refusal(self) -> AccessError:
        if "publickey" not in self._methods:
            methods = " or ".join(m for m in self._methods if m.isprintable()) or "something else"
            cause = f"the server wants {methods}, and orch logs in with keys alone"
        elif refused := self._refused:
            more = f" and {len(refused) - 4} more" if len(refused) > 4 else ""
            cause = f"it did not accept {', '.join(refused[:4])}{more}"
        else:
            cause = "there is no usable key to offer"
        account = f"{self._settings.user} to {self._settings.endpoint}"
        sentences = [
            f"The login as {account} was refused: {cause}.",
            *dict.fromkeys(self._problems),
            "Check `user` and `identity_file`, or install a key with ssh-copy-id.",
            f"This must work: {self._settings.command('-o', 'BatchMode=yes')}",
        ]
        return AccessError(" ".join(sentences))

"""Logging in with keys. Nothing prompts, and no key that was refused is offered again."""

import queue
from contextlib import suppress

from paramiko import Message, common

from orchestrator.devices.transport.ssh.budget import Budget
from orchestrator.devices.transport.ssh.config import Settings
from orchestrator.devices.transport.ssh.identities import CannotSignError, Identity, Keyring
from orchestrator.devices.transport.ssh.protocol import Peer, encode
from orchestrator.devices.transport.ssh.public_keys import key_type
from orchestrator.schema.errors import AccessError

_CERTIFICATE = "-cert-v01@openssh.com"


class OutOfTriesError(Exception):
    """The server hung up after too many keys, and some are still untried."""


class Login:
    """In the shape of a paramiko `AuthStrategy`."""

    def __init__(self, settings: Settings, keyring: Keyring, budget: Budget) -> None:
        self._settings = settings
        self._keyring = keyring
        self._budget = budget
        self._methods = ["publickey"]

    def authenticate(self, transport: Peer) -> None:
        self._peer = transport
        self._replies = transport.listen_for_login()
        # A server that declines hangs up, so its consent need not cost a round trip.
        transport.post(encode(common.MSG_SERVICE_REQUEST, "ssh-userauth"))
        untried = self._keyring.untried
        # Some servers, such as Tailscale's, know the user without a key.
        if not untried and self._ask(self._request("none")) == common.MSG_USERAUTH_SUCCESS:
            return
        while untried and "publickey" in self._methods:
            try:
                if self._offer(untried[0]):
                    return
                self._keyring.refused.append(untried.pop(0).label)
            except CannotSignError as problem:
                self._keyring.problems.append(str(problem))
                untried.pop(0)
            except EOFError:
                if not self._hung_up_on_keys():
                    raise
                self._keyring.refused.append(untried.pop(0).label)
                if untried:
                    raise OutOfTriesError from None
        raise self._refusal()

    def _hung_up_on_keys(self) -> bool:
        farewell = self._peer.farewell.lower()
        return "too many" in farewell or "max auth" in farewell

    def _offer(self, identity: Identity) -> bool:
        algorithm = self._algorithm(identity)
        # An agent may want a touch for each signature, so ask first, unless there is no choice.
        if identity.in_agent and len(self._keyring.untried) > 1:
            query = self._request("publickey", False, algorithm, identity.public)
            if (reply := self._ask(query)) != common.MSG_USERAUTH_PK_OK:
                return reply == common.MSG_USERAUTH_SUCCESS
        request = self._request("publickey", True, algorithm, identity.public)
        signed = _string(self._peer.session_id or b"") + request
        signature = identity.sign(signed, algorithm.removesuffix(_CERTIFICATE))
        return self._ask(request + _string(signature)) == common.MSG_USERAUTH_SUCCESS

    def _algorithm(self, identity: Identity) -> str:
        name = key_type(identity.public)
        if not name.startswith("ssh-rsa"):
            return name
        # The server's list may still be on its way. All that take SHA-2 take SHA-256.
        accepted = getattr(self._peer, "server_extensions", {}).get("server-sig-algs", b"")
        best = "rsa-sha2-512" if b"rsa-sha2-512" in accepted else "rsa-sha2-256"
        return name.replace("ssh-rsa", best)

    def _request(self, *fields: str | bytes | bool) -> bytes:
        return encode(common.MSG_USERAUTH_REQUEST, self._settings.user, "ssh-connection", *fields)

    def _ask(self, payload: bytes) -> int:
        self._peer.post(payload)
        for wait_s in self._budget.ticks():
            with suppress(queue.Empty):
                if not (reply := self._replies.queue.get(timeout=wait_s)):
                    raise EOFError
                kind, message = reply
                if kind == common.MSG_USERAUTH_FAILURE:
                    self._note_failure(message)
                return kind
            if not self._peer.is_active():
                raise EOFError
        raise TimeoutError

    def _note_failure(self, message: Message) -> None:
        self._methods = message.get_list()
        if message.get_boolean():
            self._keyring.problems.append("A key was accepted, but is not enough on its own.")

    def _refusal(self) -> AccessError:
        refused = self._keyring.refused
        if "publickey" not in self._methods:
            methods = " or ".join(m for m in self._methods if m.isprintable()) or "something else"
            cause = f"the server wants {methods}, and orch logs in with keys alone"
        elif refused:
            more = f" and {len(refused) - 4} more" if len(refused) > 4 else ""
            cause = f"it did not accept {', '.join(refused[:4])}{more}"
        else:
            cause = "there is no usable key to offer"
        account = f"{self._settings.user} to {self._settings.endpoint}"
        sentences = [
            f"The login as {account} was refused: {cause}.",
            *dict.fromkeys(self._keyring.problems),
            "Check `user` and `identity_file`, or install a key with ssh-copy-id.",
            f"This must work: {self._settings.command('-o', 'BatchMode=yes')}",
        ]
        return AccessError(" ".join(sentences))


def _string(data: bytes) -> bytes:
    return len(data).to_bytes(4) + data

"""Logging in: the keys to offer, in order, and what to say when none is taken."""

import socket
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import paramiko
from cryptography.exceptions import UnsupportedAlgorithm
from paramiko import AuthenticationException, Message, PKey, SSHException
from paramiko.ssh_exception import BadAuthenticationType, PartialAuthentication

from orchestrator.devices.transport.ssh import keys
from orchestrator.devices.transport.ssh.budget import Budget
from orchestrator.devices.transport.ssh.config import Settings
from orchestrator.devices.transport.ssh.keychain import keychain_agent
from orchestrator.schema.errors import AccessError
from orchestrator.system import macos

_CERT = "-cert.pub"
_LIST, _LISTED, _SIGN, _SIGNED = b"\x0b", b"\x0c", b"\x0d", b"\x0e"
_RSA_FLAGS = {"rsa-sha2-256": 2, "rsa-sha2-512": 4}
_LIST_S = 3.0
"""A forwarded agent whose session is gone never answers. Key files may still do."""
_loading = threading.Lock()


@dataclass(eq=False)
class Identity(PKey):
    label: str
    public: bytes
    """The key or certificate that the server is shown."""
    sign: Callable[[bytes, str | None], Message]

    def get_name(self) -> str:
        return keys.key_type(self.public)

    def asbytes(self) -> bytes:
        return self.public

    def sign_ssh_data(self, data: bytes, algorithm: str | None = None) -> Message:
        return self.sign(data, algorithm)


def gather_identities(
    settings: Settings, budget: Budget, problems: list[str], until: ExitStack
) -> list[Identity]:
    """Adds to `problems` a sentence for each source of keys that cannot be used.

    They can sign until the stack is closed.
    """
    held = _agent_identities(settings.agent_socket, budget, problems)
    files = settings.paths("identityfile")
    if given := settings.address.identity_file:
        files[:1] = [Path(given)]  # It holds no `%` tokens.
    files += [Path(str(f).removesuffix(_CERT)) for f in files if f.name.endswith(_CERT)]
    publics = {f: keys.read_public(f) or keys.read_public(Path(f"{f}.pub")) for f in files}
    locked = {public for file, public in publics.items() if public not in held and _is_locked(file)}
    # `ssh -G` does not tell whether UseKeychain is set, so the keychain is simply asked.
    if locked and macos.release():
        agent = until.enter_context(keychain_agent(budget.part(budget.left_s / 2)))
        unlocked = _agent_identities(agent, budget, problems)
        held |= {public: unlocked[public] for public in locked & unlocked.keys()}
    named = [
        replace(held[public], label=str(file)) if public in held else _load(file, problems)
        for file, public in publics.items()
    ]
    # As in ssh, a key that is both configured and loaded is the likeliest.
    usable = sorted(filter(None, named), key=lambda each: each.public not in held)
    plain = {each.public: each for each in usable}
    certified = {}
    for path in settings.paths("certificatefile") or [Path(f"{f}{_CERT}") for f in files]:
        blob = keys.read_public(path)
        if owner := (held | plain).get(_certified_key(blob)):
            certified[blob] = replace(owner, label=str(path), public=blob)
    if settings["identitiesonly"] == "yes":
        configured = {*plain, *filter(None, publics.values())}
        held = {blob: each for blob, each in held.items() if _certified_key(blob) in configured}
    first = certified | plain
    return [*first.values(), *(each for blob, each in held.items() if blob not in first)]


def _certified_key(blob: bytes) -> bytes:
    certificate = keys.certificate_in(blob)
    return keys.blob_of(certificate.public_key()) if certificate else b""


def _is_locked(path: Path) -> bool:
    with suppress(OSError, ValueError, UnsupportedAlgorithm, SSHException):
        try:
            _read_private(path)
        except TypeError:
            return True
    return False


def _read_private(path: Path) -> PKey:
    with _loading:
        return keys.load_private(path.read_bytes())


def _load(path: Path, problems: list[str]) -> Identity | None:
    advice = f"load it with `ssh-add {path}`."
    try:
        key = _read_private(path)
        return Identity(str(path), key.asbytes(), key.sign_ssh_data)
    except (FileNotFoundError, NotADirectoryError):
        pass  # `ssh -G` lists every default name.
    except OSError as error:
        problems.append(f"Cannot read {path}: {error.strerror}.")
    except TypeError:
        if macos.release():
            advice = f"put that in the keychain with `ssh-add --apple-use-keychain {path}`."
        problems.append(f"{path} has a passphrase: {advice}")
    except (ValueError, UnsupportedAlgorithm, SSHException):
        problems.append(f"{path} is not a key that can be used without the agent: {advice}")
    return None


def _agent_identities(
    path: str | None, budget: Budget, problems: list[str]
) -> dict[bytes, Identity]:
    """paramiko's own client knows only $SSH_AUTH_SOCK, and waits for ever."""
    if not path:
        return {}

    def ask(request: bytes, expected: bytes) -> Message:
        with socket.socket(socket.AF_UNIX) as sock, sock.makefile("rb") as answers:
            sock.settimeout(budget.total_s)
            sock.connect(path)
            sock.sendall(len(request).to_bytes(4) + request)
            answer = answers.read(min(int.from_bytes(answers.read(4)), 1 << 20))
        if answer[:1] != expected:
            raise ConnectionError
        return Message(answer[1:])

    def sign(key: bytes, data: bytes, algorithm: str | None) -> Message:
        flags = _RSA_FLAGS.get((algorithm or "").partition("-cert")[0], 0)
        fields = Message().add_string(key).add_string(data).add_int(flags).asbytes()
        try:
            return Message(budget.call(lambda: ask(_SIGN + fields, _SIGNED)).get_binary())
        except OSError:
            raise AuthenticationException(
                "The agent did not sign: unlock it, or confirm its use."
            ) from None

    try:
        answer = budget.part(min(_LIST_S, budget.left_s / 2)).call(lambda: ask(_LIST, _LISTED))
    except OSError:
        problems.append(f"The agent at {path} does not answer.")
        return {}
    held = {}
    for number in range(1, min(answer.get_int(), 1024) + 1):
        key, _comment = answer.get_binary(), answer.get_binary()
        held[key] = Identity(f"agent key {number}", key, partial(sign, key))
    return held


class Login:
    """A paramiko auth strategy that goes on from one connection to the next."""

    def __init__(self, settings: Settings, budget: Budget, until: ExitStack) -> None:
        self._settings = settings
        self._methods = ["publickey"]
        self._refused: list[str] = []
        self._problems: list[str] = []
        self.untried = gather_identities(settings, budget, self._problems, until)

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

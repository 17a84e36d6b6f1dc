"""The keys to offer a server: those of the config first, then the agent's others."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path

import paramiko
from cryptography.exceptions import UnsupportedAlgorithm
from paramiko.pkey import UnknownKeyType

from orchestrator.devices.transport.ssh.agent import Agent
from orchestrator.devices.transport.ssh.budget import Budget
from orchestrator.devices.transport.ssh.config import Settings
from orchestrator.devices.transport.ssh.public_keys import certified_key, read_public

_UNREADABLE = (
    OSError,
    TypeError,
    ValueError,
    UnsupportedAlgorithm,
    UnknownKeyType,
    paramiko.SSHException,
)
_loading = threading.Lock()


class CannotSignError(Exception):
    """Its text says why, and what to do."""


@dataclass(frozen=True)
class Identity:
    label: str
    public: bytes
    """The key or certificate that the server is shown."""
    sign: Callable[[bytes, str], bytes]
    """From the data and the algorithm."""
    in_agent: bool


@dataclass
class Keyring:
    untried: list[Identity] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def gather_keys(settings: Settings, budget: Budget) -> Keyring:
    keyring = Keyring()
    held = _agent_identities(settings, budget, keyring)
    files = settings.identity_files
    named = [found for path in files if (found := _file_identity(path, held, keyring))]
    # As in ssh, a key that is both configured and loaded is the likeliest.
    named.sort(key=lambda identity: not identity.in_agent)
    plain = {identity.public: identity for identity in named}
    certified = []
    for path in settings.paths("certificatefile") or [Path(f"{f}-cert.pub") for f in files]:
        if (blob := read_public(path)) and (
            owner := (held | plain).get(certified_key(blob) or b"")
        ):
            certified.append(replace(owner, label=str(path), public=blob))
    others = list(held.values())
    if settings.get("identitiesonly") == "yes":
        others = [other for other in others if certified_key(other.public) in plain]
    unique: dict[bytes, Identity] = {}
    for identity in (*certified, *named, *others):
        unique.setdefault(identity.public, identity)
    keyring.untried = list(unique.values())
    return keyring


def _agent_identities(
    settings: Settings, budget: Budget, keyring: Keyring
) -> dict[bytes, Identity]:
    if not (path := settings.agent_socket):
        return {}
    agent = Agent(path, budget)

    def sign(key: bytes, data: bytes, algorithm: str) -> bytes:
        try:
            return agent.sign(key, data, algorithm)
        except OSError:
            raise CannotSignError(
                "The agent did not sign: unlock it, or confirm its use."
            ) from None

    try:
        keys = agent.public_keys()
    except OSError:
        keyring.problems.append(f"The agent at {path} does not answer.")
        return {}
    return {
        key: Identity(f"agent key {number}", key, partial(sign, key), in_agent=True)
        for number, key in enumerate(keys, 1)
    }


def _file_identity(path: Path, held: dict[bytes, Identity], keyring: Keyring) -> Identity | None:
    public = read_public(path) or read_public(Path(f"{path}.pub"))
    if public and public in held:
        return replace(held[public], label=str(path))
    try:
        if not path.exists():
            return None
        public = public or _private_key(path).asbytes()
    except (CannotSignError, OSError) as problem:
        keyring.problems.append(str(problem))
        return None

    def sign(data: bytes, algorithm: str) -> bytes:
        return _private_key(path).sign_ssh_data(data, algorithm).asbytes()

    return Identity(str(path), public, sign, in_agent=False)


def _private_key(path: Path) -> paramiko.PKey:
    try:
        with _loading:
            return _load(path, path.stat().st_mtime_ns)
    except _UNREADABLE:
        raise CannotSignError(
            f"{path} has a passphrase, or is not a key that can be used without the agent: "
            f"load it with `ssh-add {path}`."
        ) from None


@lru_cache(maxsize=128)
def _load(path: Path, modified_ns: int) -> paramiko.PKey:
    """Cached, as checking an RSA key takes longer than a login and devices share keys."""
    return paramiko.PKey.from_path(path)

"""Decides whether a server is the one the user means. Nothing is ever accepted on first use.

paramiko's reader of known_hosts fails on `@cert-authority` and `@revoked`, and has no wildcards.
"""

import base64
import hashlib
import hmac
import os
import shlex
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

import paramiko
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import SSHCertificateType

from orchestrator.devices.transport.ssh import keys
from orchestrator.devices.transport.ssh.config import Settings
from orchestrator.schema.errors import AccessError


class _Entry(NamedTuple):
    marker: str
    """`@cert-authority`, `@revoked`, or empty for the host's own key."""
    key: bytes
    file: Path
    line: int


class HostKeyPolicy(paramiko.MissingHostKeyPolicy):
    """paramiko is given no keys of its own, so it asks this about every server."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._host = (settings["hostkeyalias"] or settings.host).lower()
        plain = settings["hostkeyalias"] or settings.port == 22
        self._name = self._host if plain else f"[{self._host}]:{settings.port}"
        given = settings.address.known_hosts
        self._user_files = [Path(given)] if given else settings.paths("userknownhostsfile")
        files = self._user_files + settings.paths("globalknownhostsfile")
        entries = [entry for file in files for entry in _entries(self._name, file)]
        self._own = [entry for entry in entries if not entry.marker]
        if not plain:
            # ssh falls back on what is known of the host without its port.
            portless = (entry for file in files for entry in _entries(self._host, file))
            entries += [entry for entry in portless if entry.marker == "@revoked" or not self._own]
        self._known = {entry.key for entry in entries if not entry.marker}
        self._authorities = {entry.key for entry in entries if entry.marker == "@cert-authority"}
        self._revoked = [entry for entry in entries if entry.marker == "@revoked"]

    def rank(self, algorithm: str) -> int:
        """Ranks first the key types that can be checked: a server shows only one of its keys."""
        if "-cert-" in algorithm:
            return 0 if self._authorities else 3
        key_type = "ssh-rsa" if "rsa" in algorithm else algorithm
        return 1 if key_type in map(keys.key_type, self._known) else 2

    def missing_host_key(self, client: object, hostname: str, key: paramiko.PKey) -> None:
        self._refuse_if_revoked(key.asbytes())
        if key.asbytes() in self._known:
            return
        if not (key.public_blob and self._authorities):
            raise self._refusal(key.fingerprint)
        if fault := self._certificate_fault(key.public_blob.key_blob):
            raise AccessError(
                f"The host certificate of {self._name} {fault}. "
                f"Have the host key signed again (ssh-keygen -s CA -h -n {self._host} ...)."
            )

    def _refuse_if_revoked(self, key: bytes) -> None:
        places = [f"{entry.file}:{entry.line}" for entry in self._revoked if entry.key == key]
        places += [str(f) for f in self._settings.paths("revokedhostkeys") if _revokes(f, key)]
        if places:
            digest = base64.b64encode(hashlib.sha256(key).digest()).decode().rstrip("=")
            raise AccessError(
                f"The host key of {self._name} (SHA256:{digest}) is revoked by {places[0]}. "
                "Give the device a new host key."
            )

    def _certificate_fault(self, blob: bytes) -> str | None:
        if not (certificate := keys.certificate_in(blob)):
            return "has no valid signature"
        try:
            certificate.verify_cert_signature()
        except (ValueError, InvalidSignature, UnsupportedAlgorithm):
            return "has no valid signature"
        authority = keys.blob_of(certificate.signature_key())
        self._refuse_if_revoked(authority)
        self._refuse_if_revoked(blob)
        names = [name.decode(errors="replace") for name in certificate.valid_principals]
        if authority not in self._authorities:
            return "is signed by an unknown authority"
        if certificate.type != SSHCertificateType.HOST or certificate.critical_options:
            return "is not meant for a host"
        if not certificate.valid_after <= time.time() < certificate.valid_before:
            return "has expired or is not yet valid"
        if names and not any(_fits(self._host, name) for name in names):
            return "is for another host"
        return None

    def _refusal(self, fingerprint: str) -> AccessError:
        asks = self._settings["stricthostkeychecking"] == "ask"
        accept = self._settings.command(*([] if asks else ["-o", "StrictHostKeyChecking=ask"]))
        subject = f"The host key of {self._name}"
        if self._own:
            old = self._own[0]
            removal = shlex.join(["ssh-keygen", "-R", self._name, "-f", str(old.file)])
            return AccessError(
                f"{subject} has changed: it is now {fingerprint}, unlike {old.file}:{old.line}. "
                "Someone may be posing as the device. "
                f"If it was reinstalled, run: {removal} && {accept}"
            )
        advice = f"Check and accept it with: {accept}"
        # ssh saves a new key in the first of these files.
        if self._user_files[:1] in ([], [Path(os.devnull)]):
            advice = (
                "ssh has no file to keep it in (see `UserKnownHostsFile`). Set `known_hosts` in "
                "the inventory to a file, and run again for the command that accepts the key."
            )
        return AccessError(f"{subject} is unknown ({fingerprint}). {advice}")


def _entries(name: str, file: Path) -> Iterator[_Entry]:
    """Yields a file's entries for a host or `[host]:port`, and skips malformed lines."""
    try:
        text = file.read_text(errors="replace")
    except (FileNotFoundError, NotADirectoryError):
        return
    except OSError as error:
        raise AccessError(f"Cannot read the host keys in {file}: {error.strerror}.") from None
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        words = line.split()
        with suppress(ValueError):
            marker, hosts, _type, key, *_ = words if line.startswith("@") else ["", *words]
            if not line.startswith("#") and _is_among(name, hosts):
                yield _Entry(marker, base64.b64decode(key), file, number)


def _is_among(name: str, hosts: str) -> bool:
    if hosts.startswith("|1|"):
        salt, digest = map(base64.b64decode, hosts[3:].split("|"))
        return hmac.digest(salt, name.encode(), "sha1") == digest
    hits = [p for p in hosts.lower().split(",") if _fits(name, p.removeprefix("!"))]
    return bool(hits) and not any(pattern.startswith("!") for pattern in hits)


def _fits(name: str, pattern: str) -> bool:
    if "*" not in pattern and "?" not in pattern:
        return name == pattern
    return fnmatchcase(name, pattern.replace("[", "[[]"))  # `[host]:port` is no character class.


def _revokes(file: Path, key: bytes) -> bool:
    """Looks for a key in a `RevokedHostKeys` file: a list of keys, or a binary one."""
    try:
        content = file.read_bytes()
        if not content.startswith(b"SSHKRL"):
            return base64.b64encode(key) in content.split()
        query = ["ssh-keygen", "-Q", "-f", str(file), "/dev/stdin"]
        done = subprocess.run(query, input=keys.public_line(key), capture_output=True, timeout=10)
    except (OSError, subprocess.TimeoutExpired):
        raise AccessError(f"Cannot read {file}. Correct `RevokedHostKeys`.") from None
    return done.returncode != 0

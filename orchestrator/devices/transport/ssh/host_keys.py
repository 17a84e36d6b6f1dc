"""Decides whether a server is the one the user means. Nothing is ever accepted on first use."""

import base64
import hashlib
import shlex
import time
from collections.abc import Sequence

import paramiko
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.serialization import SSHCertificate, SSHCertificateType

from orchestrator.devices.transport.ssh.config import Settings
from orchestrator.devices.transport.ssh.known_hosts import (
    Entry,
    entries_for,
    is_revoked,
    matches_pattern,
)
from orchestrator.devices.transport.ssh.public_keys import public_line
from orchestrator.schema.errors import AccessError


class HostKeyPolicy(paramiko.MissingHostKeyPolicy):
    """paramiko is given no keys of its own, so it asks this about every server."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        alias = settings.get("hostkeyalias")
        self._host = (alias or settings.host).lower()
        plain = alias or settings.port == 22
        self._name = self._host if plain else f"[{self._host}]:{settings.port}"
        self._entries = entries_for(self._name, settings.known_hosts_files)
        self._own_keys = self._marked("")
        if not plain:
            # ssh falls back on what is known of the host without its port.
            portless = entries_for(self._host, settings.known_hosts_files)
            self._entries += [e for e in portless if e.marker == "@revoked" or not self._own_keys]

    def order(self, algorithms: Sequence[str]) -> tuple[str, ...]:
        """Puts first the key types that can be checked: a server shows only one of its keys."""
        known_types = {entry.key_type for entry in self._marked("")}

        def rank(algorithm: str) -> int:
            if "-cert-" in algorithm:
                return 0 if self._marked("@cert-authority") else 3
            return 1 if ("ssh-rsa" if "rsa" in algorithm else algorithm) in known_types else 2

        return tuple(sorted(algorithms, key=rank))

    def missing_host_key(
        self, client: paramiko.SSHClient, hostname: str, key: paramiko.PKey
    ) -> None:
        plain = key.asbytes()
        certificate = key.public_blob.key_blob if key.public_blob else None
        self._refuse_if_revoked(plain)
        if any(entry.key == plain for entry in self._marked("")):
            return
        if not (certificate and self._marked("@cert-authority")):
            raise self._changed(plain) if self._own_keys else self._unknown(plain)
        self._check_certificate(certificate)

    def _marked(self, marker: str) -> list[Entry]:
        return [entry for entry in self._entries if entry.marker == marker]

    def _refuse_if_revoked(self, key: bytes) -> None:
        places = [f"{e.file}:{e.line}" for e in self._marked("@revoked") if e.key == key]
        places += [str(f) for f in self._settings.paths("revokedhostkeys") if is_revoked(key, f)]
        if places:
            raise AccessError(
                f"The host key of {self._name} ({_fingerprint(key)}) is revoked by {places[0]}. "
                "Give the device a new host key."
            )

    def _check_certificate(self, blob: bytes) -> None:
        try:
            certificate = serialization.load_ssh_public_identity(public_line(blob))
            assert isinstance(certificate, SSHCertificate)
            certificate.verify_cert_signature()
        except (ValueError, InvalidSignature, UnsupportedAlgorithm):
            raise self._bad_certificate("has no valid signature") from None
        signer = certificate.signature_key().public_bytes(
            serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH
        )
        authority = base64.b64decode(signer.split()[1])
        self._refuse_if_revoked(authority)
        self._refuse_if_revoked(blob)
        names = [name.decode(errors="replace") for name in certificate.valid_principals]
        if all(entry.key != authority for entry in self._marked("@cert-authority")):
            raise self._bad_certificate("is signed by an unknown authority")
        if certificate.type != SSHCertificateType.HOST or certificate.critical_options:
            raise self._bad_certificate("is not meant for a host")
        if not certificate.valid_after <= time.time() < certificate.valid_before:
            raise self._bad_certificate("has expired or is not yet valid")
        if names and not any(matches_pattern(self._host, name) for name in names):
            raise self._bad_certificate("is for another host")

    def _bad_certificate(self, fault: str) -> AccessError:
        return AccessError(
            f"The host certificate of {self._name} {fault}. "
            f"Have the host key signed again (ssh-keygen -s CA -h -n {self._host} ...)."
        )

    def _unknown(self, key: bytes) -> AccessError:
        return AccessError(
            f"The host key of {self._name} is unknown ({_fingerprint(key)}). "
            f"Check and accept it with: {self._accept_command()}"
        )

    def _changed(self, key: bytes) -> AccessError:
        old = self._own_keys[0]
        removal = shlex.join(["ssh-keygen", "-R", self._name, "-f", str(old.file)])
        return AccessError(
            f"The host key of {self._name} has changed: it is now {_fingerprint(key)}, unlike "
            f"{old.file}:{old.line}. Someone may be posing as the device. "
            f"If it was reinstalled, run: {removal} && {self._accept_command()}"
        )

    def _accept_command(self) -> str:
        asks = self._settings.get("stricthostkeychecking") == "ask"
        return self._settings.command(*([] if asks else ["-o", "StrictHostKeyChecking=ask"]))


def _fingerprint(key: bytes) -> str:
    return "SHA256:" + base64.b64encode(hashlib.sha256(key).digest()).decode().rstrip("=")

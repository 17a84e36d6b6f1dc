"""Public keys and certificates, in the binary form that SSH sends."""

import base64
from contextlib import suppress
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from paramiko import Message

_OPENSSH_MAGIC = b"openssh-key-v1\0"


def key_type(blob: bytes) -> str:
    return Message(blob).get_binary().decode(errors="replace")


def public_line(blob: bytes) -> bytes:
    return key_type(blob).encode() + b" " + base64.b64encode(blob)


def read_public(path: Path) -> bytes | None:
    """From a `.pub` file, or an OpenSSH private key, whose public half is never encrypted."""
    with suppress(OSError, ValueError, IndexError):
        text = path.read_bytes().strip()
        if not text.startswith(b"-----"):
            return base64.b64decode(text.split()[1], validate=True)
        body = base64.b64decode(b"".join(text.splitlines()[1:-1]))
        if body.startswith(_OPENSSH_MAGIC):
            header = Message(body.removeprefix(_OPENSSH_MAGIC))
            for _cipher_kdf_and_options in range(3):
                header.get_binary()
            header.get_int()
            return header.get_binary()
    return None


def certified_key(certificate: bytes) -> bytes | None:
    with suppress(ValueError, UnsupportedAlgorithm):
        loaded = serialization.load_ssh_public_identity(public_line(certificate))
        if isinstance(loaded, serialization.SSHCertificate):
            line = loaded.public_key().public_bytes(
                serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH
            )
            return base64.b64decode(line.split()[1])
    return None

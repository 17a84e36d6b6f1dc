"""Keys and certificates: in files, and in the binary form that SSH sends."""

import base64
import io
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import paramiko
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization as formats
from cryptography.hazmat.primitives.asymmetric import ec, rsa

_OPENSSH_MAGIC = b"openssh-key-v1\0"


def key_type(blob: bytes) -> str:
    return paramiko.Message(blob).get_binary().decode(errors="replace")


def public_line(blob: bytes) -> bytes:
    return key_type(blob).encode() + b" " + base64.b64encode(blob)


def blob_of(key: formats.SSHPublicKeyTypes) -> bytes:
    line = key.public_bytes(formats.Encoding.OpenSSH, formats.PublicFormat.OpenSSH)
    return base64.b64decode(line.split()[1])


def certificate_in(blob: bytes) -> formats.SSHCertificate | None:
    with suppress(ValueError, UnsupportedAlgorithm):
        loaded = formats.load_ssh_public_identity(public_line(blob))
        return loaded if isinstance(loaded, formats.SSHCertificate) else None
    return None


def read_public(path: Path) -> bytes:
    """Reads a `.pub` file, or the public half of an OpenSSH key, which is never encrypted."""
    with suppress(OSError, ValueError, IndexError):
        text = path.read_bytes().strip()
        if not text.startswith(b"-----"):
            return base64.b64decode(text.split()[1], validate=True)
        body = base64.b64decode(b"".join(text.splitlines()[1:-1]))
        if body.startswith(_OPENSSH_MAGIC):
            header = paramiko.Message(body.removeprefix(_OPENSSH_MAGIC))
            for _cipher_kdf_and_options in range(3):
                header.get_binary()
            header.get_int()
            return header.get_binary()
    return b""


@lru_cache(maxsize=128)  # Checking an RSA key takes longer than a login, and devices share keys.
def load_private(text: bytes) -> paramiko.PKey:
    """paramiko's own loader cannot read PKCS #8. A key with a passphrase raises TypeError."""
    load = (
        formats.load_ssh_private_key if b"BEGIN OPENSSH" in text else formats.load_pem_private_key
    )
    key = load(text, None)
    # This also refuses the kinds of key that SSH does not have.
    form = (formats.Encoding.PEM, formats.PrivateFormat.OpenSSH, formats.NoEncryption())
    rewritten = key.private_bytes(*form).decode()
    if isinstance(key, rsa.RSAPrivateKey):
        return paramiko.RSAKey(key=key)
    if isinstance(key, ec.EllipticCurvePrivateKey):
        return paramiko.ECDSAKey(vals=(key, key.public_key()))
    return paramiko.Ed25519Key(file_obj=io.StringIO(rewritten))

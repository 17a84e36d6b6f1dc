"""The lines of known_hosts files that speak of one host."""

import base64
import hmac
import re
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from orchestrator.devices.transport.ssh.public_keys import public_line
from orchestrator.schema.errors import AccessError


@dataclass(frozen=True)
class Entry:
    marker: str
    """`@cert-authority`, `@revoked`, or empty for the host's own key."""
    key_type: str
    key: bytes
    file: Path
    line: int


def entries_for(name: str, files: Iterable[Path]) -> list[Entry]:
    """`name` is a host, or `[host]:port`. As in OpenSSH, a malformed line is passed over."""
    entries = []
    for file in files:
        for number, words in _lines(file):
            marker = words.pop(0) if words[0].startswith("@") else ""
            with suppress(ValueError):
                hosts, key_type, key, *_ = words
                if _matches(name, hosts):
                    entries.append(Entry(marker, key_type, base64.b64decode(key), file, number))
    return entries


def is_revoked(key: bytes, file: Path) -> bool:
    """By a `RevokedHostKeys` file, which is a list of keys or a binary revocation list."""
    try:
        content = file.read_bytes()
        if not content.startswith(b"SSHKRL"):
            return base64.b64encode(key) in content.split()
        query = ["ssh-keygen", "-Q", "-f", str(file), "/dev/stdin"]
        done = subprocess.run(query, input=public_line(key), capture_output=True, timeout=10)
    except (OSError, subprocess.TimeoutExpired):
        raise AccessError(f"Cannot read {file}. Correct `RevokedHostKeys`.") from None
    return done.returncode != 0


def _lines(file: Path) -> Iterator[tuple[int, list[str]]]:
    try:
        text = file.read_text(errors="replace")
    except (FileNotFoundError, NotADirectoryError):
        return
    except OSError as error:
        raise AccessError(f"Cannot read the host keys in {file}: {error.strerror}.") from None
    for number, line in enumerate(text.split("\n"), 1):
        if (words := line.split()) and not words[0].startswith("#"):
            yield number, words


def _matches(name: str, hosts: str) -> bool:
    if hosts.startswith("|1|"):
        salt, digest = map(base64.b64decode, hosts[3:].split("|"))
        return hmac.digest(salt, name.encode(), "sha1") == digest
    hits = [p for p in hosts.lower().split(",") if matches_pattern(name, p.removeprefix("!"))]
    return bool(hits) and not any(pattern.startswith("!") for pattern in hits)


def matches_pattern(name: str, pattern: str) -> bool:
    """Only `*` and `?` are special: fnmatch would take `[host]:port` for a character class."""
    if "*" not in pattern and "?" not in pattern:
        return name == pattern
    expression = re.escape(pattern).replace(r"\*", ".*").replace(r"\?", ".")
    return re.fullmatch(expression, name) is not None

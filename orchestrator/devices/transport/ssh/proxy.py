"""ProxyJump and ProxyCommand: a program on the other end of a socket pair."""

import os
import re
import shlex
import signal
import socket
import subprocess
import tempfile
from contextlib import suppress

from orchestrator.devices.transport.framing import last_words
from orchestrator.devices.transport.ssh.config import Settings
from orchestrator.schema.errors import AccessError, DeviceError, LinkError

_HOP = re.compile(r"(?:ssh://)?(?:(?P<user>.+)@)?\[?(?P<host>.+?)\]?(?::(?P<port>\d+))?")
# With ControlMaster=no an open master is still used, but none is left behind.
_JUMP_OPTIONS = ("BatchMode=yes", "StrictHostKeyChecking=yes", "ControlMaster=no", "LogLevel=INFO")


def first_server(settings: Settings) -> str:
    """Stands for whatever takes the TCP connection."""
    if jumps := settings.get("proxyjump"):
        return jumps.split(",")[0].rpartition("@")[2]
    return settings.get("proxycommand") or settings.endpoint


def needs_proxy(settings: Settings) -> bool:
    return bool(settings.get("proxyjump") or settings.get("proxycommand"))


class Proxy:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._jumps = settings.expand(settings.get("proxyjump") or "")
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self.socket, theirs = socket.socketpair()
        with theirs:
            # With no terminal and no askpass, no ssh further down the chain can prompt.
            self._process = subprocess.Popen(
                self._command(),
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=self._log,
                env={**os.environ, "SSH_ASKPASS_REQUIRE": "never", "SSH_ASKPASS": "false"},
                start_new_session=True,
            )

    def failure(self) -> DeviceError | None:
        """Why the program gave up, if it did. A ProxyCommand may hold a secret: never quote it."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(0.5)
        if not self._process.returncode:
            return None
        size = os.fstat(self._log.fileno()).st_size
        log = os.pread(self._log.fileno(), 8192, max(0, size - 8192))
        if not self._jumps:
            refused = re.search(rb"Host key verification failed|Permission denied \(", log)
            return (AccessError if refused else LinkError)(
                f"The ProxyCommand ended with status {self._process.returncode}. "
                f"To see why: {self._settings.command()}"
            )
        return self._jump_failure(log)

    def close(self) -> None:
        if self._process.poll() is None:
            with suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
        self._log.close()

    def _command(self) -> list[str]:
        if not self._jumps:
            command = self._settings.expand(self._settings.get("proxycommand") or "")
            return ["/bin/sh", "-c", f"exec {command}"]
        options = [word for option in _JUMP_OPTIONS for word in ("-o", option)]
        target = f"[{self._settings.host}]:{self._settings.port}"
        flags, host = self._last_hop()
        return ["ssh", *options, *flags, "-W", target, "--", host]

    def _last_hop(self) -> tuple[list[str], str]:
        earlier, _, last = self._jumps.rpartition(",")
        hop = _HOP.fullmatch(last)
        assert hop, "ssh -G has checked the syntax"
        given = {
            "-F": self._settings.address.ssh_config,
            "-J": earlier,
            "-l": hop["user"],
            "-p": hop["port"],
        }
        flags = [word for flag, value in given.items() if value for word in (flag, value)]
        return flags, hop["host"]

    def _jump_failure(self, log: bytes) -> DeviceError:
        flags, host = self._last_hop()
        by_hand = shlex.join(["ssh", *flags, host, "true"])
        subject = f"jump host {self._jumps}"
        if b"IDENTIFICATION HAS CHANGED" in log:
            removal = re.search(rb"ssh-keygen -f .*", log)
            return AccessError(
                f"The host key of {subject} has changed. If you know why, remove the old one: "
                f"{last_words(removal[0]) if removal else by_hand}"
            )
        if b"Host key verification failed" in log:
            return AccessError(
                f"The host key of {subject} is unknown. Check and accept it with: {by_hand}"
            )
        if re.search(rb"Permission denied|Too many authentication failures", log):
            return AccessError(
                f"The login to {subject} was refused. Load its key with ssh-add, and try: {by_hand}"
            )
        return LinkError(
            f"Cannot reach {self._settings.endpoint} through {subject} ({last_words(log)}). "
            f"Try: {self._settings.command()}"
        )

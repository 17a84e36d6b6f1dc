"""ProxyJump and ProxyCommand: a program on the other end of a socket pair."""

import os
import re
import shlex
import socket
import subprocess
import tempfile
from contextlib import suppress

from orchestrator.devices.transport.framing import last_words
from orchestrator.devices.transport.ssh.config import Settings, flags_of, kill_group
from orchestrator.devices.transport.ssh.wire import Wire
from orchestrator.schema.errors import AccessError, DeviceError, LinkError
from orchestrator.schema.inventory import SshAddress

_HOP = re.compile(r"(?:ssh://)?(?:(?P<user>.+)@)?\[?(?P<host>.+?)\]?(?::(?P<port>\d+))?")
# With ControlMaster=no an open master is still used, but none is left behind.
_JUMP_OPTIONS = ("BatchMode=yes", "StrictHostKeyChecking=yes", "ControlMaster=no", "LogLevel=INFO")


class Proxy(Wire):
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._jumps = settings.expand(settings["proxyjump"])
        command = ["/bin/sh", "-c", f"exec {settings.expand(settings['proxycommand'])}"]
        if self._jumps:
            options = [f"-o{option}" for option in _JUMP_OPTIONS]
            command = ["ssh", *options, f"-W[{settings.host}]:{settings.port}", *self._last_hop()]
        try:
            self._log = tempfile.TemporaryFile()  # noqa: SIM115
            ours, theirs = socket.socketpair()
            super().__init__(fileno=ours.detach())
            with theirs:
                # With no terminal and no askpass, no ssh further down the chain can prompt.
                self._process = subprocess.Popen(
                    command,
                    stdin=theirs.fileno(),
                    stdout=theirs.fileno(),
                    stderr=self._log,
                    env={**os.environ, "SSH_ASKPASS_REQUIRE": "never", "SSH_ASKPASS": "false"},
                    start_new_session=True,
                )
        except OSError as error:
            raise DeviceError(f"Cannot start the proxy program: {error.strerror}.") from None

    def cut(self) -> None:
        super().cut()
        kill_group(self._process)
        self._log.close()

    def failure(self) -> DeviceError | None:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(0.5)
        if self._log.closed or not self._process.returncode:
            return None
        size = os.fstat(self._log.fileno()).st_size
        log = os.pread(self._log.fileno(), 8192, max(0, size - 8192))
        if self._jumps:
            return self._jump_failure(log)
        # A ProxyCommand may hold a secret, so neither it nor its output is quoted.
        refused = re.search(rb"Host key verification failed|Permission denied \(", log)
        return (AccessError if refused else LinkError)(
            f"The ProxyCommand ended with status {self._process.returncode}. "
            f"To see why: {self._settings.command()}"
        )

    def _last_hop(self) -> list[str]:
        earlier, _, last = self._jumps.rpartition(",")
        hop = _HOP.fullmatch(last)
        assert hop, "ssh -G has checked the syntax"
        port, config = int(hop["port"] or 0), self._settings.address.ssh_config
        address = SshAddress(host=hop["host"], user=hop["user"], port=port, ssh_config=config)
        return [*flags_of(address), *(["-J", earlier] if earlier else []), "--", address.host]

    def _jump_failure(self, log: bytes) -> DeviceError:
        by_hand = shlex.join(["ssh", *self._last_hop(), "true"])
        subject = f"jump host {self._jumps}"
        if b"IDENTIFICATION HAS CHANGED" in log:
            removal = re.search(rb"ssh-keygen -f .*", log)
            return AccessError(
                f"The host key of {subject} has changed. If you know why, remove the old one: "
                f"{last_words(removal[0]) if removal else by_hand}"
            )
        if b"Host key verification failed" in log:
            return AccessError(
                f"The host key of {subject} is unknown. See that its `UserKnownHostsFile` is not "
                f"/dev/null, then check and accept the key with: {by_hand}"
            )
        if re.search(rb"Permission denied|Too many authentication failures", log):
            return AccessError(
                f"The login to {subject} was refused. Load its key with ssh-add, and try: {by_hand}"
            )
        return LinkError(
            f"Cannot reach {self._settings.endpoint} through {subject} ({last_words(log)}). "
            f"Try: {self._settings.command()}"
        )

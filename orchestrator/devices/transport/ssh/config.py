"""The user's ssh configuration, as OpenSSH itself reads it."""

import hashlib
import os
import pwd
import re
import shlex
import signal
import socket
import subprocess
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from orchestrator.devices.transport.framing import last_words
from orchestrator.devices.transport.ssh.budget import Budget
from orchestrator.devices.transport.ssh.slots import connect_slot
from orchestrator.schema.errors import AccessError, DeviceError
from orchestrator.schema.inventory import SshAddress

# `Match exec` and `ProxyCommand` paste these names into shell commands.
_UNSAFE_USER = re.compile(r"""^-|['`"$;&<>|(){}\x00-\x1f]|\s-|\\$""")
_UNSAFE_HOST = re.compile(r"""^-|^$|['`"$;&<>|(){}\x00-\x1f\s\\]""")


@dataclass(frozen=True)
class Settings:
    address: SshAddress
    options: dict[str, list[str]]
    """What `ssh -G` printed, by lower-case keyword."""

    def get(self, keyword: str) -> str | None:
        value = self.options.get(keyword, ["none"])[0]
        return None if value == "none" else value

    @property
    def host(self) -> str:
        return self.options["hostname"][0]

    @property
    def port(self) -> int:
        return int(self.options["port"][0])

    @property
    def user(self) -> str:
        return self.options["user"][0]

    @property
    def endpoint(self) -> str:
        return f"{self.host} port {self.port}"

    @property
    def identity_files(self) -> list[Path]:
        if given := self.address.identity_file:
            return [Path(given), *self.paths("identityfile")[1:]]
        return self.paths("identityfile")

    @property
    def known_hosts_files(self) -> list[Path]:
        given = self.address.known_hosts
        own = [Path(given)] if given else self._path_list("userknownhostsfile")
        return own + self._path_list("globalknownhostsfile")

    @property
    def agent_socket(self) -> str | None:
        value = self.options.get("identityagent", ["SSH_AUTH_SOCK"])[0]
        if re.fullmatch(r"SSH_AUTH_SOCK|\$\w+", value):
            return os.environ.get(value.removeprefix("$"))
        return None if value == "none" else str(self._path(value))

    def paths(self, keyword: str) -> list[Path]:
        return [self._path(value) for value in self.options.get(keyword, []) if value != "none"]

    def expand(self, text: str) -> str:
        """Fills in the `%` tokens of ssh_config(5)."""
        return re.sub("%(.)", lambda match: self._token(match[1]), text)

    def command(self, *options: str) -> str:
        """What the user would type to reach the same account."""
        words = ["ssh", *options, *_flags(self.address)]
        if self.address.known_hosts:
            path = self.address.known_hosts.replace("%", "%%")
            words += ["-o", "UserKnownHostsFile=" + (f'"{path}"' if " " in path else path)]
        return shlex.join([*words, self.address.host, "true"])

    def _path_list(self, keyword: str) -> list[Path]:
        # `ssh -G` joins these with spaces and does not quote the spaces inside them.
        return [
            self._path(part) for part in re.split(r" (?=[/~%$])", self.get(keyword) or "") if part
        ]

    def _path(self, text: str) -> Path:
        text = re.sub(r"^~(?=/|$)", "%d", text)
        text = re.sub(r"\$\{(\w+)\}", lambda m: os.environ.get(m[1], m[0]), self.expand(text))
        with suppress(RuntimeError):
            return Path(text).expanduser()
        return Path(text)

    def _token(self, letter: str) -> str:
        if letter == "C":
            return hashlib.sha1(self.expand("%l%h%p%r%j").encode()).hexdigest()
        account = pwd.getpwuid(os.getuid())
        return {
            "%": "%",
            "d": account.pw_dir,
            "h": self.host,
            "i": str(account.pw_uid),
            "j": self.get("proxyjump") or "",
            "k": self.get("hostkeyalias") or self.address.host,
            "L": socket.gethostname().partition(".")[0],
            "l": socket.gethostname(),
            "n": self.address.host,
            "p": str(self.port),
            "r": self.user,
            "u": account.pw_name,
        }.get(letter, f"%{letter}")


def resolve(address: SshAddress, budget: Budget) -> Settings:
    if _UNSAFE_HOST.search(address.host):
        raise DeviceError(f"{address.host!r} is not a valid host name. Correct `host`.")
    if _UNSAFE_USER.search(address.user or ""):
        raise DeviceError(f"{address.user!r} is not a valid user name. Correct `user`.")
    if address.identity_file and not os.access(address.identity_file, os.R_OK):
        raise AccessError(f"Cannot read the key {address.identity_file}. Correct `identity_file`.")
    # A hundred at once would pass the 256 open files that macOS allows.
    with connect_slot("ssh -G", budget):
        printed = _ask_ssh(["-G", "-T", *_flags(address), "--", address.host], budget)
    options = defaultdict(list)
    for line in printed.splitlines():
        keyword, _, value = line.partition(" ")
        options[keyword].append(value)
    return Settings(address, dict(options))


def _flags(address: SshAddress) -> list[str]:
    given = {
        "-F": address.ssh_config,
        "-i": address.identity_file,
        "-l": address.user,
        "-p": address.port,
    }
    return [word for flag, value in given.items() if value for word in (flag, str(value))]


def _ask_ssh(arguments: list[str], budget: Budget) -> str:
    try:
        process = subprocess.Popen(
            ["ssh", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
    except OSError as error:
        raise DeviceError(
            f"Cannot run `ssh` to read the ssh config: {error.strerror}. "
            "Install the OpenSSH client (on Debian, openssh-client)."
        ) from None
    with process:
        try:
            for wait_s in budget.ticks():
                with suppress(subprocess.TimeoutExpired):
                    stdout, stderr = process.communicate(timeout=wait_s)
                    if process.returncode:
                        raise DeviceError(f"ssh refuses its config: {last_words(stderr)}.")
                    return os.fsdecode(stdout)
        finally:
            if process.returncode is None:
                with suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL)
    raise DeviceError(
        f"Reading the ssh config took more than {budget.total_s:g} s. Check its `Match exec` lines."
    )

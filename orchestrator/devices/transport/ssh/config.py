"""The user's ssh config, from `ssh -G`. paramiko's reader lacks Include and some of Match."""

import hashlib
import os
import pwd
import re
import shlex
import socket
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen

from orchestrator.devices.transport.framing import last_words
from orchestrator.devices.transport.ssh.budget import Budget
from orchestrator.schema.errors import AccessError, DeviceError
from orchestrator.schema.inventory import SshAddress
from orchestrator.system.process import kill_group

# `Match exec` and `ProxyCommand` paste these names into shell commands.
_UNSAFE_USER = re.compile(r"""^-|['`"$;&<>|(){}\x00-\x1f]|\s-|\\$""")
_UNSAFE_HOST = re.compile(r"""^-|^$|['`"$;&<>|(){}\x00-\x1f\s\\]""")


class Settings:
    def __init__(self, address: SshAddress, budget: Budget) -> None:
        self.address = address
        self._options: defaultdict[str, list[str]] = defaultdict(list)
        # A hundred at once would pass the 256 open files that macOS allows.
        with budget.turn_at("ssh -G"):
            for line in _ask_ssh(address, budget).splitlines():
                keyword, _, value = line.partition(" ")
                self._options[keyword].append(value)
        self.host, self.port, self.user = self["hostname"], int(self["port"]), self["user"]
        self.endpoint = f"{self.host} port {self.port}"

    def __getitem__(self, keyword: str) -> str:
        """Returns an option by its lower-case name. It is empty if not set, or set to `none`."""
        value = self._options.get(keyword, ["none"])[0]
        return "" if value == "none" else value

    @property
    def agent_socket(self) -> str | None:
        value = self._options.get("identityagent", ["SSH_AUTH_SOCK"])[0]
        if re.fullmatch(r"SSH_AUTH_SOCK|\$\w+", value):
            return os.environ.get(value.removeprefix("$"))
        return None if value == "none" else str(self._path(value))

    def paths(self, keyword: str) -> list[Path]:
        values = self._options.get(keyword, [])
        if keyword.endswith("knownhostsfile"):
            # `ssh -G` joins these with spaces and does not quote the spaces inside them.
            values = re.split(r" (?=[/~%$])", self[keyword])
        return [self._path(value) for value in values if value not in ("", "none")]

    def expand(self, text: str) -> str:
        """Fills in the `%` tokens of ssh_config(5)."""
        account, here = pwd.getpwuid(os.getuid()), socket.gethostname()
        tokens = {
            "%": "%",
            "d": account.pw_dir,
            "h": self.host,
            "i": str(account.pw_uid),
            "j": self["proxyjump"],
            "k": self["hostkeyalias"] or self.address.host,
            "L": here.partition(".")[0],
            "l": here,
            "n": self.address.host,
            "p": str(self.port),
            "r": self.user,
            "u": account.pw_name,
        }
        tokens["C"] = hashlib.sha1(os.fsencode("".join(tokens[t] for t in "lhprj"))).hexdigest()
        return re.sub("%(.)", lambda match: tokens.get(match[1], match[0]), text)

    def command(self, *options: str) -> str:
        """Returns what the user would type to reach the same account."""
        words = ["ssh", *options, *flags_of(self.address)]
        if self.address.known_hosts:
            path = self.address.known_hosts.replace("%", "%%")
            words += ["-o", "UserKnownHostsFile=" + (f'"{path}"' if " " in path else path)]
        return shlex.join([*words, self.address.host, "true"])

    def _path(self, text: str) -> Path:
        text = self.expand(re.sub(r"^~(?=/|$)", "%d", text))
        path = Path(re.sub(r"\$\{(\w+)\}", lambda m: os.environ.get(m[1], m[0]), text))
        with suppress(RuntimeError):
            return path.expanduser()
        return path


def flags_of(address: SshAddress) -> list[str]:
    values = (
        address.ssh_config,
        address.identity_file,
        address.user,
        address.port,
        address.jump_host,
    )
    given = zip(("-F", "-i", "-l", "-p", "-J"), values, strict=True)
    return [word for flag, value in given if value for word in (flag, str(value))]


def _ask_ssh(address: SshAddress, budget: Budget) -> str:
    if _UNSAFE_HOST.search(address.host):
        raise DeviceError(f"{address.host!r} is not a valid host name. Correct `host`.")
    if _UNSAFE_USER.search(address.user or ""):
        raise DeviceError(f"{address.user!r} is not a valid user name. Correct `user`.")
    if address.identity_file and not os.access(address.identity_file, os.R_OK):
        raise AccessError(f"Cannot read the key {address.identity_file}. Correct `identity_file`.")
    command = ["ssh", "-G", "-T", *flags_of(address), "--", address.host]
    try:
        process = Popen(command, stdin=DEVNULL, stdout=PIPE, stderr=PIPE, start_new_session=True)
    except OSError as error:
        raise DeviceError(
            f"Cannot run `ssh` to read the ssh config: {error.strerror}. "
            "Install the OpenSSH client (on Debian, openssh-client)."
        ) from None
    try:
        stdout, stderr = budget.call(process.communicate)
    except TimeoutError:
        raise DeviceError(
            f"Reading the ssh config took more than {budget.total_s:g} s. "
            "Check its `Match exec` lines."
        ) from None
    finally:
        kill_group(process)
    if process.returncode:
        message = f"ssh refuses its config: {last_words(stderr)}."
        if b"option: usekeychain" in stderr:
            message += " For any ssh but Apple's, put `IgnoreUnknown UseKeychain` at its top."
        raise DeviceError(message)
    return os.fsdecode(stdout)

"""A real OpenSSH server on loopback, with its own keys, config and home folder.

    with Sshd(folder) as server:
        SshTransport(server.address)
        inventory = {"devices": {"board": server.device()}}

Demos and benchmarks use this too, so it does not import pytest.
"""

import os
import pwd
import secrets
import shlex
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from orchestrator.schema.events import ignore
from orchestrator.schema.inventory import SshAddress
from orchestrator.system.files import sha256_of, tools_dir

HOST = "127.0.0.1"
USER = pwd.getpwuid(os.getuid()).pw_name
_GENERATORS = {
    "ed25519": ed25519.Ed25519PrivateKey.generate,
    "ecdsa": lambda: ec.generate_private_key(ec.SECP256R1()),
    "rsa": lambda: rsa.generate_private_key(65537, 2048),
}


@cache
def openssh(listen=ignore):
    """The prefix of the downloaded OpenSSH. Its client serves a machine that has none."""
    from orchestrator.toolchain.conda.prefixes import install

    prefix = install("openssh", ["openssh"], listen)
    if not shutil.which("ssh"):
        os.environ["PATH"] += f"{os.pathsep}{prefix / 'bin'}"
    return prefix


def account_shim():
    """The library built from sshd_user.c."""
    source = Path(__file__).with_name("sshd_user.c")
    library = tools_dir() / f"sshd-user-{sha256_of(source)[:8]}.so"
    if not library.exists():
        library.parent.mkdir(parents=True, exist_ok=True)
        partial = library.with_suffix(f".{secrets.token_hex(4)}.so")
        flags = ["-shared", "-fPIC", "-O2", "-s", "-Wall", "-Wextra", "-Werror", "-ldl"]
        subprocess.run(
            [sys.executable, "-m", "ziglang", "cc", source, *flags, "-o", partial], check=True
        )
        partial.replace(library)
    return str(library)


def make_key(path, kind="ed25519"):
    """Writes `path` and `path.pub`, and returns the line in the second."""
    key = _GENERATORS[kind]()
    path.touch(0o600)
    path.write_bytes(
        key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.OpenSSH,
            serialization.NoEncryption(),
        )
    )
    public = key.public_key().public_bytes(
        serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH
    )
    Path(f"{path}.pub").write_bytes(public + b"\n")
    return public.decode()


def free_port():
    with socket.create_server((HOST, 0)) as listener:
        return listener.getsockname()[1]


class Sshd:
    """Logs in the current user, with `home` as $HOME: put start-up files there.

    shell: the program that plays the login shell.
    force_command: runs in place of what the client asks for, which is in $SSH_ORIGINAL_COMMAND.
    environment, path: variables and $PATH for sessions.
    options: further sshd_config lines, which win over the defaults.
    """

    def __init__(
        self, folder, *, shell=None, force_command=None, environment=None, path=None, options=()
    ):
        self.folder = Path(folder).absolute()
        self.home = self.folder / "home"
        self.home.mkdir(parents=True, exist_ok=True)
        self.host_key = self.folder / "host_key"
        self.client_key = self.folder / "client_key"
        self.authorized_keys = self.folder / "authorized_keys"
        self.known_hosts = self.folder / "known_hosts"
        self.ssh_config = self.folder / "ssh_config"
        self.log = self.folder / "sshd.log"
        self.user = USER
        self.port = None
        self.host_public_key = make_key(self.host_key)
        self.authorized_keys.write_text(make_key(self.client_key) + "\n")
        # Any port, so that the server is also known behind a proxy.
        self.known_hosts.write_text(f"[{HOST}]:* {self.host_public_key}\n")
        if shell and not force_command:
            force_command = f'exec {shlex.quote(str(shell))} -c "$SSH_ORIGINAL_COMMAND"'
        self._options = [*options, *([f"ForceCommand {force_command}"] if force_command else [])]
        self._environment = {
            "HOME": self.home,
            "ZDOTDIR": self.home,
            **({"PATH": path} if path else {}),
            **(environment or {}),
        }
        self._process = None

    @property
    def address(self):
        return self.address_at(self.port)

    def address_at(self, port):
        """The same server behind another port, such as that of a `Link`."""
        return SshAddress(host=HOST, port=port, user=USER, ssh_config=str(self.ssh_config))

    def device(self, name="device", *, port=None, **keys):
        """Inventory keys. Each name gets its own work folder and lock, as a real board has."""
        return {
            **self.address_at(port or self.port).model_dump(exclude_none=True),
            "workdir": str(self.folder / f"{name}-work"),
            "lock": str(self.folder / f"{name}.lock"),
            **keys,
        }

    def __enter__(self):
        # Another process may take the port between our choosing and the server's binding it.
        for _ in range(5):
            self.port = free_port()
            if self._start():
                self._write_client_config()
                return self
        raise RuntimeError(f"The SSH server did not start:\n{self.log.read_text()}")

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        """Stops listening. Open sessions end when their clients leave."""
        self._process.terminate()
        self._process.wait()

    def _start(self):
        pid_file = self.folder / "sshd.pid"
        pid_file.unlink(missing_ok=True)
        with self.log.open("w") as log:
            self._process = subprocess.Popen(
                self._command(pid_file),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=self._server_environment(),
                start_new_session=True,
            )
        deadline = time.monotonic() + 30
        while self._process.poll() is None and time.monotonic() < deadline:
            if pid_file.exists():
                return True
            time.sleep(0.005)
        self.stop()
        self._make_privilege_separation_folder()
        return False

    def _server_environment(self):
        # Only a privileged sshd looks for an account of its own, or at locked passwords.
        if sys.platform != "linux" or not (os.getuid() == 0 or os.access("/etc/shadow", os.R_OK)):
            return None
        return {**os.environ, "LD_PRELOAD": account_shim()}

    def _make_privilege_separation_folder(self):
        _, found, rest = self.log.read_text().partition("Missing privilege separation directory: ")
        if found:
            with suppress(FileExistsError):
                Path(rest.splitlines()[0].strip()).mkdir(0o755, parents=True)

    def _command(self, pid_file):
        prefix = openssh()
        variables = " ".join(f'"{key}={value}"' for key, value in self._environment.items())
        lines = [
            *self._options,
            f"ListenAddress {HOST}:{self.port}",
            f'HostKey "{self.host_key}"',
            f'AuthorizedKeysFile "{self.authorized_keys}"',
            f'PidFile "{pid_file}"',
            f"SetEnv {variables}",
            "StrictModes no",
            "PasswordAuthentication no",
            "KbdInteractiveAuthentication no",
            "PermitUserRC no",
            "PerSourcePenalties no",
            "Subsystem sftp internal-sftp",
        ]
        config = self.folder / "sshd_config"
        config.write_text("\n".join(lines) + "\n")
        program = shutil.which("sshd", path=f"{prefix / 'sbin'}:{prefix / 'bin'}")
        return [program, "-D", "-e", "-f", config]

    def _write_client_config(self):
        self.ssh_config.write_text(
            "Host *\n"
            f'  IdentityFile "{self.client_key}"\n'
            "  IdentitiesOnly yes\n"
            "  IdentityAgent none\n"
            f'  UserKnownHostsFile "{self.known_hosts}"\n'
            "  GlobalKnownHostsFile none\n"
            "  UpdateHostKeys no\n"
        )

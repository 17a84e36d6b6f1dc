"""dropbear on loopback, with BusyBox for every command and no SFTP, as on a small board."""

import subprocess

from tests.support.command import need
from tests.support.ssh.sshd import HOST, Sshd, account_shim, openssh


class Dropbear(Sshd):
    def _command(self, pid_file):
        dropbear, convert, busybox = map(need, ("dropbear", "dropbearconvert", "busybox"))
        openssh()
        key = self.folder / "dropbear_key"
        subprocess.run(
            [convert, "openssh", "dropbear", self.host_key, key], check=True, capture_output=True
        )
        applets = self.folder / "busybox"
        if not applets.exists():
            applets.mkdir()
            subprocess.run([busybox, "--install", "-s", applets], check=True)
        keys = self.home / ".ssh" / "authorized_keys"
        keys.parent.mkdir(0o700, exist_ok=True)
        keys.touch(0o600)
        keys.write_bytes(self.authorized_keys.read_bytes())
        self.home.chmod(0o700)
        login = f"PATH='{applets}' exec '{applets}/sh' -c \"$SSH_ORIGINAL_COMMAND\""
        address = f"{HOST}:{self.port}"
        return [dropbear, "-F", "-E", "-s", "-r", key, "-p", address, "-P", pid_file, "-c", login]

    def _server_environment(self):
        return {"LD_PRELOAD": account_shim(), "ORCH_TEST_HOME": str(self.home)}

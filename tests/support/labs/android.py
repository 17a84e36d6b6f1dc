"""A real adb server, and Debian's adbd in roots that are laid out as a phone's.

The CPU is this machine's. The sensors and the answers of getprop and dumpsys are synthetic.
"""

import os
import shlex
import socket
import struct
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from orchestrator.schema.events import Progress, ignore
from orchestrator.system.files import sha256_of, tools_dir
from orchestrator.system.process import locked
from tests.support.board import android_board
from tests.support.booted import debian
from tests.support.labs.daemons import Daemons
from tests.support.ssh.sshd import HOST, free_port

_HERE = Path(__file__).parent


def debian_tree(listen=ignore):
    """adb, adbd, mksh and toybox for this machine, unpacked with all that they need."""
    shim = _HERE / "confine.c"
    tree = tools_dir() / f"android-{debian.SUITE}-{sha256_of(shim)[:8]}"
    with locked(tree.with_name(f".{tree.name}.lock")):
        if not tree.is_dir():
            listen(Progress("adb", f"downloading Debian {debian.SUITE}'s adb and adbd"))
            with TemporaryDirectory(prefix=".android-", dir=tree.parent) as staging:
                own = debian.output_of("dpkg", "--print-architecture").strip()
                archive, made = debian.Archive(Path(staging, "apt"), own), Path(staging, "tree")
                for deb in archive.with_dependencies(("adb", "adbd", "mksh", "toybox")):
                    debian.output_of("dpkg-deb", "-x", deb, made)
                compiler = (sys.executable, "-m", "ziglang", "cc", "-shared", "-fPIC", "-O2", "-s")
                debian.output_of(*compiler, shim, "-o", made / "confine.so")
                made.rename(tree)
    return tree


class Adb(Daemons):
    """Its own key, its own port, and no search of USB or the network."""

    def __enter__(self):
        self._tree = tree = debian_tree()
        (loader,) = tree.glob("usr/lib/*-linux-gnu/ld-linux*")
        libraries = f"{loader.parent}:{loader.parent}/android"
        words = shlex.join(map(str, (loader, "--library-path", libraries, tree / "usr/bin/adb")))
        (adb := self.folder / "adb").write_text(
            f'#!/bin/sh\nHOME={self.folder} exec {words} "$@"\n'
        )
        adb.chmod(0o755)
        port = free_port()
        self.environment = {
            "PATH": f"{self.folder}:{os.environ['PATH']}",
            "ANDROID_ADB_SERVER_PORT": str(port),
            "ANDROID_SERIAL": "",
            **dict.fromkeys(("ADB_MDNS", "ADB_USB", "ADB_EMU"), "0"),
        }
        self.start("adb", adb, "server", "nodaemon")
        self.wait_until(lambda: _listens(port), "adb's server listens")
        return self

    def attach(self, port, state="device"):
        """Returns the serial."""
        serial = f"{HOST}:{port}"
        self.callback(self.ask, "adb", "disconnect", serial, check=False)
        self.start("connect", "adb", "connect", serial)
        self.wait_until(lambda: f"{serial}\t{state}" in self.ask("adb", "devices"), state)
        return serial

    def phone(self, name):
        phone, port = android_board(self.folder / name, name), free_port()
        script = (_HERE / "phone.sh", self._tree, self.folder / name, port)
        phone.adbd = self.start(name, "unshare", "--mount", "--uts", "sh", *script)
        self.wait_until(lambda: _listens(port), "adbd listens")
        phone.port, phone.tmp = port, self.folder / name / "tmp"
        return phone

    def locked_phone(self):
        """The port of a device that asks for a key and takes none. Debian's adbd asks for none."""
        listener = self.enter_context(socket.create_server((HOST, 0)))

        def refuse():
            with suppress(OSError, struct.error), listener.accept()[0] as link:
                while True:
                    kind, what, _, size, _, _ = struct.unpack(
                        "<4s5I", link.recv(24, socket.MSG_WAITALL)
                    )
                    link.recv(size, socket.MSG_WAITALL) if size else None
                    if (kind, what) != (b"AUTH", 3):  # A public key waits for the user's tap.
                        magic = bytes(~byte & 255 for byte in b"AUTH")
                        link.sendall(
                            struct.pack("<4s4I4s", b"AUTH", 1, 0, 20, 0, magic) + bytes(20)
                        )

        threading.Thread(target=refuse, daemon=True).start()
        return listener.getsockname()[1]


def _listens(port):
    """Without connecting, which adbd would take for a host."""
    found = subprocess.run(["ss", "-Htln", f"sport = :{port}"], capture_output=True, check=True)
    return bool(found.stdout)


if __name__ == "__main__":
    from orchestrator.cli.console import watching

    with watching() as listen:
        debian_tree(listen)

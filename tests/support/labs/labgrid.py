"""labgrid's own coordinator, exporter and client, in front of an sshd on loopback."""

import re
import sys
from pathlib import Path

import yaml

from tests.support.labs.daemons import Daemons
from tests.support.ssh.sshd import HOST, Sshd, free_port

_BIN = Path(sys.executable).parent
PLACES = {"pi-1": "pi5", "pi-2": "pi5", "bare": "bare", "behind": "isolated"}
"""Each with its tag `board`. `bare` has no resource, and `behind` an isolated exporter."""


class Farm(Daemons):
    def __enter__(self):
        self.server = self.enter_context(Sshd(self.folder / "sshd"))
        address = f"{HOST}:{free_port()}"
        self.environment = {"LG_COORDINATOR": address, "XDG_STATE_HOME": str(self.folder / "state")}
        self.start("coordinator", _BIN / "labgrid-coordinator", "--listen", address)
        log = self.folder / "coordinator.log"
        self.wait_until(lambda: "Coordinator ready" in log.read_text(), "the coordinator listens")
        self._export("open", ("pi-1", "pi-2"))
        self._export("closed", ("behind",), "--isolated")
        for place, board in PLACES.items():
            self.client("-p", place, "create")
            self.client("-p", place, "add-match", f"*/{place}/*")
            self.client("-p", place, "set-tags", f"board={board}")
        self.client("-p", "pi-2", "add-alias", "second")
        self.wait_until(lambda: len(self.client("resources").split()) == 3, "all are exported")
        # The exporter names its machine as the jump host, and that is to be the same sshd.
        with self.server.ssh_config.open("a") as config:
            config.write(f"Host * !{HOST}\n  HostName {HOST}\n  Port {self.server.port}\n")
        return self

    def device(self, **place):
        """Inventory keys."""
        return {"labgrid": place, "ssh_config": str(self.server.ssh_config)}

    def client(self, *words):
        """As another user."""
        return self.ask(_BIN / "labgrid-client", *words, LG_USERNAME="other")

    def holders(self):
        return {row[2]: row[0] for row in map(str.split, self.client("who").splitlines()[1:])}

    def reservations(self):
        return re.findall(r"state: (\w+)", self.client("reservations"))

    def _export(self, name, groups, *options):
        service = {"address": HOST, "username": self.server.user, "port": self.server.port}
        resources = self.folder / f"{name}.yaml"
        resources.write_text(yaml.safe_dump({g: {"NetworkService": dict(service)} for g in groups}))
        self.start(name, _BIN / "labgrid-exporter", "--name", name, *options, resources)

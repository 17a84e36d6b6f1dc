"""Working out what a scheduler must be told for `orch nightly` to run as it would here."""

import os
import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import time
from pathlib import Path

from orchestrator.schema.base import Model
from orchestrator.schema.errors import InputError
from orchestrator.schema.events import Listener, Notice
from orchestrator.system.files import storable
from orchestrator.workspace.inventory.load import load_inventory
from orchestrator.workspace.kernels.lookup import ALL, find_kernel, origin_of
from orchestrator.workspace.placeholders import variables_in
from orchestrator.workspace.yaml.document import read_document


class Schedule(Model):
    """For this machine's own scheduler. Every path is absolute."""

    at: time
    command: tuple[str, ...]
    folder: str
    results: str
    home: str
    variables: dict[str, str]
    secrets: tuple[str, ...]
    """Variables that are set here, and whose values the job reads from `secrets_file`."""

    @property
    def secrets_file(self) -> str:
        return f"{self.home}/.config/orch/nightly.env"


_SECRET_NAME = re.compile(r"TOKEN|SECRET|PASS|KEY|WEBHOOK|CREDENTIAL|AUTH", re.IGNORECASE)
_ORCH_READS = re.compile(r"ORCH_\w+|XDG_CACHE_HOME|SSL_CERT_(FILE|DIR)|(?i:(https?|no)_proxy)")


@dataclass(frozen=True)
class Wish:
    """What the user typed."""

    at: time
    hosts: Path | None
    kernels: Sequence[str]
    results: Path
    further: Sequence[str]


def plan_schedule(wish: Wish, listen: Listener) -> Schedule:
    inventory = load_inventory(wish.hosts)
    for name, reason in inventory.skipped.items():
        listen(Notice(f"{name} would be skipped every night: {reason}"))
    if any(device.ssh and not device.ssh.identity_file for device in inventory.devices):
        listen(
            Notice(
                "A scheduled job may have no ssh agent. See that each device takes a key file, "
                "by trying: env -u SSH_AUTH_SOCK orch doctor --hosts FILE"
            )
        )
    names = [*inventory_variables(wish.hosts), *sorted(filter(_ORCH_READS.fullmatch, os.environ))]
    values = {name: value for name in names if (value := os.environ.get(name, "").strip())}
    secrets = tuple(name for name, value in values.items() if _may_be_secret(name, value))
    hosts = str(wish.hosts.absolute()) if wish.hosts else None
    results = str(wish.results.absolute())
    arguments = nightly_arguments(hosts, map(kernel_origin, wish.kernels))
    schedule = Schedule(
        at=wish.at,
        command=(*_orch(), "nightly", *arguments, "--results", results, *wish.further),
        folder=str(Path.cwd()),
        results=results,
        home=str(Path.home()),
        variables={"PATH": _search_path()} | {n: v for n, v in values.items() if n not in secrets},
        secrets=secrets,
    )
    check_plain([*schedule.command, schedule.folder, schedule.home, *schedule.variables.values()])
    return schedule


def nightly_arguments(hosts: str | None, kernels: Iterable[str]) -> list[str]:
    return [*(["--hosts", hosts] if hosts else []), *(w for k in kernels for w in ("-k", k))]


def kernel_origin(name: str) -> str:
    return ALL if name.lower() == ALL else origin_of(find_kernel(name, Path.cwd()))


def inventory_variables(hosts: Path | None) -> list[str]:
    return variables_in(read_document(hosts)) if hosts else []


def check_plain(texts: Iterable[str]) -> None:
    for text in texts:
        if not storable(text).isprintable():
            raise InputError(
                f"{text!r} holds a line break or another control character, which a scheduler's "
                "file cannot carry. Rename it."
            )


def _may_be_secret(name: str, value: str) -> bool:
    """Any URL may hold a token."""
    return bool(_SECRET_NAME.search(name) or "://" in value or re.match(r"[^/@]+:[^/@]+@", value))


def _orch() -> tuple[str, ...]:
    """Links are not followed: a virtual environment's Python is one."""
    script = Path(sys.executable).with_name("orch")
    return (str(script),) if script.is_file() else (sys.executable, "-P", "-m", "orchestrator")


def _search_path() -> str:
    """Schedulers give a bare one, which may lack git, qemu or the system's LLVM."""
    folders = map(Path, [*os.get_exec_path(), "/usr/bin", "/bin"])
    usable = (str(f) for f in folders if f.is_absolute() and os.access(f, os.X_OK))
    return os.pathsep.join(dict.fromkeys(usable))

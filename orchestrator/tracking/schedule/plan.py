"""What a scheduler must be told for `orch nightly` to run: this machine's, or a CI runner's."""

import importlib.metadata
import json
import os
import pwd
import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from pathlib import Path
from urllib.parse import unquote, urlsplit

from orchestrator.schema.base import Model
from orchestrator.schema.errors import InputError
from orchestrator.schema.events import Listener, Notice
from orchestrator.system import macos
from orchestrator.system.files import storable
from orchestrator.system.git import git_or_nothing
from orchestrator.workspace.inventory.load import load_inventory
from orchestrator.workspace.kernels.lookup import lasting_name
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
    remote: tuple[str, ...] = ()
    """The devices that are reached over a network."""
    daemon_user: str | None = None
    """For launchd: whom a daemon runs as. None makes an agent."""

    @property
    def secrets_file(self) -> str:
        return f"{self.home}/.config/orch/nightly.env"


_SECRET_NAME = re.compile(r"TOKEN|SECRET|PASS|KEY|WEBHOOK|CREDENTIAL|AUTH", re.IGNORECASE)
_ORCH_READS = re.compile(
    r"ORCH_\w+|XDG_(CACHE|STATE)_HOME|SSL_CERT_(FILE|DIR)|(?i:(https?|no)_proxy)|SLURM_CONF\w*"
    r"|SALLOC_\w+|LG_(COORDINATOR|PROXY|HOSTNAME|USERNAME)|ANDROID_(SERIAL|ADB_SERVER_\w+)|ADB_\w+"
)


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
    if any(each.ssh and not each.ssh.identity_file for d in inventory.devices for each in d.boards):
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
        remote=tuple(device.name for device in inventory.devices if device.is_remote),
    )
    check_plain([*schedule.command, schedule.folder, schedule.home, *schedule.variables.values()])
    return schedule


def for_launchd(schedule: Schedule, as_daemon: bool, listen: Listener) -> Schedule:
    named = macos.named_paths([schedule.folder, *schedule.command])
    if barred := macos.protected_folders([*named, *macos.own_places()]):
        listen(Notice(f"The job would fail: {barred}"))
    user = pwd.getpwuid(os.getuid()).pw_name if as_daemon else None
    return schedule.model_copy(update={"daemon_user": user})


def nightly_arguments(hosts: str | None, kernels: Iterable[str]) -> list[str]:
    return [*(["--hosts", hosts] if hosts else []), *(w for k in kernels for w in ("-k", k))]


def kernel_origin(name: str) -> str:
    return lasting_name(name, Path.cwd())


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


class Workflow(Model):
    """For a runner, which has a checkout of the repository and none of this environment."""

    at_utc: time
    requirement: str
    """What `pip install` takes to get orch, from the repository's root."""
    folder: str
    """From the repository's root."""
    arguments: tuple[str, ...]
    results: str
    """Absolute, or else within a folder that the runner keeps for this repository."""
    secrets: tuple[str, ...]


def plan_workflow(wish: Wish, requirement: str | None, listen: Listener) -> Workflow:
    here = Path.cwd()
    root = Path(git_or_nothing(here, "rev-parse", "--show-toplevel") or here)

    def on_runner(path: Path, start: Path = here) -> str:
        """What git tracks is in the checkout. Anything else must lie where it lies here."""
        path = path.resolve()
        if path.is_relative_to(root) and git_or_nothing(
            here, "--literal-pathspecs", "ls-files", "--", str(path)
        ):
            return "." if path == start else f"./{os.path.relpath(path, start)}"
        listen(Notice(f"{path} is not in this repository's git, so the runner needs it there."))
        return str(path)

    hosts = on_runner(wish.hosts) if wish.hosts else None
    origins = map(kernel_origin, wish.kernels)
    kernels = [on_runner(Path(each)) if Path(each).is_absolute() else each for each in origins]
    secrets = dict.fromkeys([*inventory_variables(wish.hosts), "ORCH_WEBHOOK"])
    source = requirement or _installed_from()
    workflow = Workflow(
        at_utc=datetime.combine(date.today(), wish.at).astimezone(UTC).time(),
        requirement=on_runner(source, root) if isinstance(source, Path) else source,
        folder=str(here.relative_to(root)) if git_or_nothing(here, "ls-files") else ".",
        arguments=(*nightly_arguments(hosts, kernels), *wish.further),
        results=str(wish.results),
        secrets=tuple(secrets),
    )
    check_plain([workflow.requirement, workflow.folder, workflow.results, *workflow.arguments])
    return workflow


def _installed_from() -> Path | str:
    """As the installer recorded it. The bare name would fetch whatever an index calls `orch`."""
    try:
        record = json.loads(
            importlib.metadata.distribution("orch").read_text("direct_url.json") or ""
        )
        url = urlsplit(record["url"])
    except (ImportError, ValueError, LookupError):
        raise InputError(
            "Cannot tell where this orch was installed from. Say what pip should install on the "
            "runner with --install: a folder, a wheel or a git+ URL."
        ) from None
    vcs = record.get("vcs_info")
    if url.scheme == "file" and not vcs:
        return Path(unquote(url.path), record.get("subdirectory", ""))
    host = url.netloc if url.username == "git" and not url.password else url.netloc.split("@")[-1]
    address: str = url._replace(netloc=host, query="").geturl()
    if vcs:
        address = f"{vcs['vcs']}+{address}@{vcs['commit_id']}"
    return address + (f"#subdirectory={record['subdirectory']}" if "subdirectory" in record else "")

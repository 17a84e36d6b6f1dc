"""The same for a CI runner, which sees the repository but may be another machine."""

import importlib.metadata
import json
import os
from datetime import UTC, date, datetime, time
from pathlib import Path
from urllib.parse import unquote, urlsplit

from orchestrator.schema.base import Model
from orchestrator.schema.errors import InputError
from orchestrator.schema.events import Listener, Notice
from orchestrator.system.git import git_or_nothing
from orchestrator.tracking.schedule import local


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


def plan_workflow(wish: local.Wish, requirement: str | None, listen: Listener) -> Workflow:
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
    origins = map(local.kernel_origin, wish.kernels)
    kernels = [on_runner(Path(each)) if Path(each).is_absolute() else each for each in origins]
    secrets = dict.fromkeys([*local.inventory_variables(wish.hosts), "ORCH_WEBHOOK"])
    source = requirement or _installed_from()
    workflow = Workflow(
        at_utc=datetime.combine(date.today(), wish.at).astimezone(UTC).time(),
        requirement=on_runner(source, root) if isinstance(source, Path) else source,
        folder=str(here.relative_to(root)) if git_or_nothing(here, "ls-files") else ".",
        arguments=(*local.nightly_arguments(hosts, kernels), *wish.further),
        results=str(wish.results),
        secrets=tuple(secrets),
    )
    local.check_plain(
        [workflow.requirement, workflow.folder, workflow.results, *workflow.arguments]
    )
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

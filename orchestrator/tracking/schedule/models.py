"""A nightly run, as a scheduler needs to know it."""

from datetime import time

from orchestrator.schema.base import Model

JOB_NAME = "orch-nightly"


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

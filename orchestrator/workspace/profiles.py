"""Profiles: what is known of a kind of device without asking one, bundled or the user's own."""

import re
from functools import cache
from pathlib import Path

from pydantic import field_validator

from orchestrator.schema.base import Model
from orchestrator.schema.build import Target
from orchestrator.schema.errors import InputError, suggest
from orchestrator.schema.inventory import DeviceFacts
from orchestrator.schema.roofline import Ceilings, Machine
from orchestrator.workspace.yaml.document import is_yaml_path, read_document
from orchestrator.workspace.yaml.validation import validated


class Profile(Model):
    name: str
    title: str
    matches: tuple[str, ...] = ()
    """Regular expressions; one must be found in a probed device's model or CPU name."""
    target: Target
    qemu_cpu: str | None = None
    mca_cpu: str | None = None
    """The scheduling model for llvm-mca, where the CPU's own is known to be a poor one."""
    ceilings: Ceilings
    """For one fast core."""

    @field_validator("matches")
    @classmethod
    def _are_regular_expressions(cls, patterns: tuple[str, ...]) -> tuple[str, ...]:
        for pattern in patterns:
            try:
                re.compile(pattern)
            except re.error as error:
                raise ValueError(f"'{pattern}' is no regular expression: {error}") from None
        return patterns


_BUNDLED = Path(__file__).with_name("profiles")


def profile_names() -> tuple[str, ...]:
    return tuple(sorted(path.stem for path in _BUNDLED.glob("*.yaml")))


def load_profile(name_or_path: str) -> Profile:
    if name_or_path in profile_names():
        return _bundled(name_or_path)
    if is_yaml_path(name_or_path):
        return validated(read_document(Path(name_or_path).expanduser()), Profile)
    raise InputError(
        f"There is no profile '{name_or_path}'. {suggest(name_or_path, profile_names())} "
        "For one of your own, give the path of its .yaml file."
    )


def match_profile(facts: DeviceFacts) -> Profile | None:
    """The bundled profile of a probed device, if it has one."""
    names = f"{facts.model or ''}\n{facts.cpu_name}"
    for profile in map(_bundled, profile_names()):
        same_system = (profile.target.os, profile.target.arch) == (facts.os, facts.arch)
        if same_system and any(re.search(pattern, names) for pattern in profile.matches):
            return profile
    return None


@cache
def _bundled(name: str) -> Profile:
    return validated(read_document(_BUNDLED / f"{name}.yaml"), Profile)


def profile_machine(name_or_path: str) -> Machine:
    profile = load_profile(name_or_path)
    return Machine(name=profile.name, title=profile.title, ceilings=profile.ceilings)

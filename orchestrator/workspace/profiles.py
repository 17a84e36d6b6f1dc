"""Finding and reading profiles: the bundled ones, and users' own files."""

import re
from functools import cache
from pathlib import Path

from orchestrator.schema.errors import InputError, suggest
from orchestrator.schema.facts import DeviceFacts
from orchestrator.schema.profile import Profile
from orchestrator.schema.roofline import Machine
from orchestrator.workspace.yaml.document import is_yaml_path, read_document
from orchestrator.workspace.yaml.validation import validated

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

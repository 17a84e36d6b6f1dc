"""A profile: what is known of a kind of device without asking one."""

import re

from pydantic import field_validator

from orchestrator.schema.base import Model
from orchestrator.schema.build import Target
from orchestrator.schema.roofline import Ceilings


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

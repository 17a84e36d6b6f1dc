"""A profile: what is known of a kind of device without asking one."""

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

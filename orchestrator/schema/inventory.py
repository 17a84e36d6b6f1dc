"""An inventory, with defaults and environment variables applied."""

from typing import Literal

from orchestrator.schema.base import Model
from orchestrator.schema.build import Libc
from orchestrator.schema.variant import Variant


class SshAddress(Model):
    """What is None is left to the user's ssh config. Paths are absolute."""

    host: str
    user: str | None = None
    port: int | None = None
    identity_file: str | None = None
    known_hosts: str | None = None
    ssh_config: str | None = None


class Device(Model):
    name: str
    transport: Literal["ssh", "local", "qemu"]
    ssh: SshAddress | None = None
    profile: str | None = None
    """A bundled profile's name, or the absolute path of a profile file."""
    optional: bool = False
    workdir: str | None = None
    """On the device, as is `lock`; a leading `~/` is the home folder there."""
    lock: str | None = None
    launcher: tuple[str, ...] = ()
    cpu: str | None = None
    pin: bool | int = True
    """True picks a fast core, False leaves it to the scheduler, a number names the core."""
    libc: Libc | None = None
    max_temp_c: float | None = None
    governor: str | None = None
    """The cpufreq governor to use while measuring. The old one is put back."""


class Inventory(Model):
    path: str | None = None
    devices: tuple[Device, ...]
    skipped: dict[str, str] = {}
    """Optional devices that are not configured, each with the reason."""
    kernels: tuple[str, ...] = ()
    """Bundled names, `all`, or absolute paths."""
    variants: tuple[Variant, ...] = ()


THIS_MACHINE = Inventory(devices=(Device(name="this-machine", transport="local"),))

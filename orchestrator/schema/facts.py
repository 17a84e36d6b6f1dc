"""What probing a device found."""

from pydantic import PositiveInt

from orchestrator.schema.base import Model
from orchestrator.schema.build import Libc, Os


class Cache(Model):
    """A data cache as one fast core sees it."""

    level: PositiveInt
    size_bytes: PositiveInt
    shared_by: PositiveInt = 1


class DeviceFacts(Model):
    """None stands for what the device would not say."""

    os: Os
    os_release: str
    arch: str
    """`aarch64` on a Mac too."""
    word_bits: int
    hostname: str
    model: str | None = None
    """The board or machine, such as `Raspberry Pi 5 Model B Rev 1.0`."""
    cpu_name: str
    """The fast cores, such as `Cortex-A76` or `Apple M5`."""
    cpu_features: tuple[str, ...] = ()
    cores: PositiveInt
    fast_cores: tuple[int, ...]
    """Their numbers on Linux; on macOS only the count means anything."""
    max_mhz: float | None = None
    caches: tuple[Cache, ...] = ()
    memory_bytes: int | None = None
    page_bytes: int | None = None
    libc: Libc | None = None
    libc_version: str | None = None
    governor: str | None = None

    @property
    def is_raspberry_pi(self) -> bool:
        return (self.model or "").startswith("Raspberry Pi")

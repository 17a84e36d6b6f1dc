"""What is remembered of a machine from one run to the next."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from orchestrator.schema.inventory import DeviceFacts
from orchestrator.system.files import cache_dir, read_sealed, sealed, write_atomically

# The name, features, clock and caches are those of the type of core that the device is pinned to.
_IDENTITY = {
    "os", "arch", "hostname", "model", "cpu_name", "cpu_features", "cores", "fast_cores",
    "max_mhz", "caches", "page_bytes",
}  # fmt: skip
_GAUGE_VERSION = 1
"""Raise it with any change to the harness's gauge.c that moves its readings."""


def memory_path(topic: str, device_name: str, facts: DeviceFacts, *more: object) -> Path:
    key = repr((device_name, facts.model_dump_json(include=_IDENTITY), *more))
    return cache_dir() / topic / f"{hashlib.sha256(key.encode()).hexdigest()[:40]}.json"


class BestGauge:
    """A quiet core's reading, which shows up a neighbour that stays for a whole run."""

    def __init__(self, device_name: str, facts: DeviceFacts, launcher: Sequence[str]) -> None:
        self._path = memory_path("gauges", device_name, facts, _GAUGE_VERSION, *launcher)

    def read(self) -> int:
        """0 if there is none."""
        return int(read_sealed(self._path) or 0)

    def keep(self, reading: int) -> None:
        if reading and reading != self.read():
            write_atomically(self._path, sealed(self._path, str(reading).encode()))

    def forget(self) -> None:
        self._path.unlink(missing_ok=True)

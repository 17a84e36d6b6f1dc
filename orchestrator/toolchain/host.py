"""What the cache and the compilers must know of the controller's own CPU."""

import platform
import re
from functools import cache
from pathlib import Path

_OFTEN_HIDDEN = {"x86_64": ("avx", "avx2", "fma", "avx512f"), "aarch64": ("sve",)}


def cpu_identity() -> list[str]:
    """Differs between unlike machines that share a cache, as CI runners do."""
    fields = _cpuinfo()
    names = ("model name", "model", "flags", "CPU part", "Features")
    return [fields.get(name, "") for name in names] if fields else [platform.node()]


def hidden_features() -> tuple[str, ...]:
    """`-mattr` entries for what this CPU lacks: a hypervisor can hide what its name promises."""
    present = (_cpuinfo().get("flags") or _cpuinfo().get("Features", "")).split()
    suspects = _OFTEN_HIDDEN.get(platform.machine(), ()) if present else ()
    return tuple(f"-{feature}" for feature in suspects if feature not in present)


@cache
def _cpuinfo() -> dict[str, str]:
    try:
        text = Path("/proc/cpuinfo").read_text(errors="replace")
    except OSError:
        return {}
    return dict(re.findall(r"^(.+?)\s*: (.*)$", text.partition("\n\n")[0], re.MULTILINE))

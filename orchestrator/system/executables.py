"""What an executable file is for."""

from pathlib import Path

from orchestrator.schema.build import ANY_PLATFORM

_ELF_MACHINES = {b"\xb7\x00": "aarch64-linux", b"\x3e\x00": "x86_64-linux"}
_MACH_O_MACHINES = {b"\x0c\x00\x00\x01": "aarch64-macos", b"\x07\x00\x00\x01": "x86_64-macos"}


def platform_of(path: Path) -> str | None:
    """Returns a file's platform: `ANY_PLATFORM` for a script, None if no device runs it."""
    try:
        with path.open("rb") as file:
            head = file.read(20)
    except OSError:
        return None
    if head.startswith(b"\x7fELF\x02"):
        return _ELF_MACHINES.get(head[18:20])
    if head.startswith(b"\xcf\xfa\xed\xfe"):
        return _MACH_O_MACHINES.get(head[4:8])
    if head.startswith(b"\xca\xfe\xba\xbe"):  # A universal binary.
        return "aarch64-macos"
    return ANY_PLATFORM if head.startswith(b"#!") else None

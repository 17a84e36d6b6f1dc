"""The files that a new project starts with."""

import re
from pathlib import Path

from orchestrator.schema.errors import InputError
from orchestrator.system.files import bundled, write_atomically

INVENTORY = Path("inventory/lab.yaml")
KERNEL = Path("kernels/my_kernel")

_EXAMPLE = Path(__file__).with_name("example")


def write_starter_files(folder: Path) -> dict[Path, bool]:
    """Each file, and whether it was written: one that exists is left as it is."""
    contents = {folder / INVENTORY: _inventory()}
    for example in sorted(_EXAMPLE.iterdir()):
        contents[folder / KERNEL / example.name.removesuffix(".in")] = example.read_bytes()
    for parent in {parent for path in contents for parent in path.parents}:
        if parent.exists() and not parent.is_dir():
            raise InputError(f"{parent} is a file, not a folder. Move it, or name another folder.")
    is_new = {path: not (path.exists() or path.is_symlink()) for path in contents}
    for path, content in contents.items():
        if is_new[path]:
            write_atomically(path, content)
    return is_new


def _inventory() -> bytes:
    template = bundled(str(INVENTORY)).read_text(encoding="utf-8")
    return re.sub(r"(?m)^(kernels: \[.*)\]", rf"\1, ../{KERNEL}]", template).encode()

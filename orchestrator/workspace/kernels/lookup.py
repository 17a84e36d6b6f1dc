"""From what `-k` takes to the file that defines a kernel."""

import os
from pathlib import Path

from orchestrator.schema.errors import InputError, suggest
from orchestrator.system.files import bundled, storable
from orchestrator.workspace.text import suggest_file
from orchestrator.workspace.yaml.node import quote

ALL = "all"
MANIFEST_NAMES = ("kernel.yaml", "kernel.yml")


def bundled_kernel_names() -> tuple[str, ...]:
    return tuple(_kernels_in(bundled("kernels")))


def known_kernels() -> dict[str, Path]:
    """The manifests that a bare name finds. Those in `./kernels` hide the bundled ones."""
    return _kernels_in(bundled("kernels")) | _kernels_in(Path("kernels"))


def find_kernel(name: str, base: Path) -> Path:
    """The absolute path of a manifest or a bare .mlir file. Relative paths start at `base`."""
    path = base / os.path.expanduser(name)  # noqa: PTH111 (Path's raises for an unknown user)
    if name and (manifest := _manifest_in(path)):
        return manifest
    if path.suffix.lower() in (".mlir", ".yaml", ".yml") and os.access(path, os.F_OK):
        return path.resolve()
    known = known_kernels() | _kernels_in(base / "kernels")
    if found := known.get(name) or known.get(name.lower()):
        return found
    if not name or not os.access(path, os.F_OK):
        if "/" in name or path.suffix:
            raise InputError(f"There is no kernel at {path}. {suggest_file(path)}")
        raise InputError(f"There is no kernel {quote(name)}. {suggest(name, [*known, ALL])}")
    if path.is_dir():
        raise InputError(f"{path} has no kernel.yaml. Write one; `orch init` gives an example.")
    raise InputError(
        f"{path}: only an .mlir file can do without a manifest. Write a kernel.yaml beside it and "
        "name the folder; `orch init` gives an example."
    )


def name_of(path: Path) -> str:
    return path.parent.name if path.name in MANIFEST_NAMES else path.stem


def origin_of(path: Path) -> str:
    """What finds this kernel again from any folder."""
    if path.name not in MANIFEST_NAMES:
        return storable(str(path))
    is_bundled = path.parent.parent == bundled("kernels").resolve()
    is_hidden = _manifest_in(Path("kernels", path.parent.name)) not in (None, path)
    return path.parent.name if is_bundled and not is_hidden else storable(str(path.parent))


def _kernels_in(folder: Path) -> dict[str, Path]:
    manifests = {child.name: _manifest_in(child) for child in sorted(folder.glob("*"))}
    return {name: manifest for name, manifest in manifests.items() if manifest}


def _manifest_in(folder: Path) -> Path | None:
    names = (name for name in MANIFEST_NAMES if os.access(folder / name, os.F_OK))
    return next((folder.resolve() / name for name in names), None)

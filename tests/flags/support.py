"""Variants as users write them, and programs that are built in them and run here."""

import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from orchestrator.kinds.program.build.whole import build_whole
from orchestrator.kinds.program.manifest import ProgramManifest
from orchestrator.toolchain.emulator import qemu_launcher
from orchestrator.toolchain.llvm import open_llvm
from orchestrator.workspace.kernels.lookup import find_one
from orchestrator.workspace.variants import read_variants
from orchestrator.workspace.yaml.document import read_document
from tests.toolchain.samples import HOST


def variant_of(keys):
    with TemporaryDirectory() as folder:
        path = Path(folder, "variants.yaml")
        path.write_text(f"own: {keys}")
        return read_variants({"own": read_document(path).find("own")})[0]


def built(folder, keys="{}", target=HOST, llvm=None):
    program = ProgramManifest(find_one(str(folder), Path()), folder.parent / "results").at({}, 1)
    return build_whole(open_llvm(llvm), program, variant_of(keys), target)


def output_of(program, target=HOST):
    """Runs it among its files, as a device does."""
    launcher = () if target.platform == HOST.platform else qemu_launcher(None)
    with TemporaryDirectory() as folder:
        for name, path in program.files.items():
            copy = Path(folder, name)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(path.read_bytes())
            copy.chmod(0o700)
        command = [*launcher, f"./{program.executable}"]
        return subprocess.run(
            command, cwd=folder, capture_output=True, text=True, check=True
        ).stdout

"""Debian's packages, from this machine's own mirror, with no root and nothing installed."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from orchestrator.schema.errors import ToolchainError

# The first release that has a kernel with 16 KiB pages.
SUITE = "trixie"
KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    if done.returncode:
        raise ToolchainError(f"board: {command[0]} failed: {done.stderr.strip()}")
    return done.stdout


def mirror():
    if not (shutil.which("apt-get") and KEYRING.exists()):
        raise ToolchainError(
            "board: it is built from Debian's packages, which takes apt-get and the package "
            "debian-archive-keyring. Install them, or use a Debian machine."
        )
    if named := os.environ.get("ORCH_DEBIAN_MIRROR"):
        return named
    known = output_of("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian")
    if not known.split():
        raise ToolchainError(
            "board: apt knows no Debian mirror. Run `apt-get update`, or on another system than "
            "Debian name a mirror in ORCH_DEBIAN_MIRROR."
        )
    return known.split()[0]


class Archive:
    """An apt whose state is all in `folder`. Proxies and the like stay the machine's."""

    def __init__(self, folder, architecture="arm64"):
        self._folder, self._debs = folder, folder / "archives"
        for name in ("lists/partial", "archives/partial", "empty"):
            (folder / name).mkdir(parents=True)
        (folder / "status").touch()
        (folder / "sources.list").write_text(f"deb [signed-by={KEYRING}] {mirror()} {SUITE} main\n")
        # Read after the machine's own settings, whose hooks would act on the machine's packages.
        (folder / "apt.conf").write_text(
            f'Dir::State "{folder}"; Dir::State::status "{folder}/status"; Dir::Cache "{folder}";\n'
            f'Dir::Etc::SourceList "{folder}/sources.list";\n'
            f'Dir::Etc::SourceParts "{folder}/empty";\n'
            f'Dir::Etc::Preferences "{folder}/status";\n'
            f'Dir::Etc::PreferencesParts "{folder}/empty";\n'
            "#clear APT::Update;\n#clear DPkg;\n#clear APT::Architectures;\n"
            "#clear APT::Default-Release;\n"
            f'APT::Architecture "{architecture}"; APT::Architectures {{ "{architecture}"; }};\n'
            'APT::Install-Recommends "false"; Acquire::Languages "none"; Acquire::Retries "3";\n'
            'Acquire::GzipIndexes "false";\n'
        )
        self._apt("apt-get", "update", "--error-on=any")

    def with_dependencies(self, packages):
        self._apt("apt-get", "install", "--yes", "--download-only", *packages)
        return sorted(self._debs.glob("*.deb"))

    def kernel(self, metapackage):
        """Without its dependencies, which only serve to install it."""
        name = re.search(
            r"Depends: (linux-image-\S+)", self._apt("apt-cache", "depends", metapackage)
        )
        self._apt("apt-get", "download", name[1])
        return next(self._folder.glob("*.deb"))

    def _apt(self, program, *words):
        settings, env = self._folder / "apt.conf", {**os.environ, "LC_ALL": "C"}
        return output_of(program, "-c", settings, *words, cwd=self._folder, env=env)

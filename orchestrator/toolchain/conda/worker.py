"""The download itself, as a program: rattler's threads can only be stopped with their process.

Usage: worker.py FINAL_PREFIX [@PLATFORM] SPEC...   It fills ./prefix, and prints its progress.
A SPEC that ends in `?` is not fetched, but the others are chosen to suit it if they can be.
"""

import asyncio
import hashlib
import json
import os
import re
import shutil
import sys
import threading
import time
from collections.abc import Callable
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import BinaryIO
from urllib.parse import urlsplit
from urllib.request import url2pathname

import rattler
from rattler import package_streaming
from rattler.exceptions import SolverError
from rattler.install import InstallerReporter

# Headers, linkers and run-times that LLVM's packages ask for, and that zig stands in for.
NEEDLESS = (
    "llvmdev", "sysroot_*", "kernel-headers_*", "binutils*", "ld_impl_*", "ld64*", "cctools*",
    "libgcc-devel_*", "libstdcxx-devel_*", "libcxx-devel", "compiler-rt*", "llvm-openmp", "tzdata",
)  # fmt: skip
# Of what a device's headers and libraries depend on, only these hold a part of them.
PARTS = ("libcxx-headers", "libgcc")
# The oldest systems that the executables are built for, as conda describes a system.
SYSTEMS = {
    "linux": {"__unix": "0", "__linux": "4.18", "__glibc": "2.28"},
    "osx": {"__unix": "0", "__osx": "11.0"},
}
# Most of the size on disk: MLIR's static libraries and editor tools, and a sysroot's locales.
BULK = ("lib/*.a", "bin/mlir-*lsp-server", "*/sysroot/usr/lib*/locale/locale-archive*")


class Reporter(InstallerReporter):
    """Sums the bytes of all downloads. Tokens are positions in `self.sizes`."""

    def __init__(self, records: list[rattler.RepoDataRecord]) -> None:
        self.names = [record.name.normalized for record in records]
        self.sizes = [record.size or 0 for record in records]
        self.received = [0] * len(records)
        self.last_printed = 0.0
        self.lock = threading.Lock()

    def on_populate_cache_start(self, operation: int, package_name: str) -> int:
        return self.names.index(package_name)

    def on_download_start(self, cache_entry: int) -> int:
        return cache_entry

    def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
        self.received[download_idx] = min(progress, self.sizes[download_idx])
        if time.monotonic() - self.last_printed > 0.2:
            self._print_progress()

    def on_populate_cache_complete(self, cache_entry: int) -> None:
        self.received[cache_entry] = self.sizes[cache_entry]
        self._print_progress()

    def _print_progress(self) -> None:
        with self.lock:
            self.last_printed = time.monotonic()
            done, total = (-(-sum(sizes) // 10**6) for sizes in (self.received, self.sizes))
            print(f"progress {done} {total} downloading {total} MB", flush=True)


class ReportingFile:
    """Writes a download to a file, and tells the reporter how much has arrived."""

    def __init__(self, file: BinaryIO, reporter: Reporter, token: int) -> None:
        self.file, self.reporter, self.token = file, reporter, token

    def write(self, chunk: bytes) -> None:
        self.file.write(chunk)
        self.reporter.on_download_progress(self.token, self.file.tell(), None)


def needed(
    records: list[rattler.RepoDataRecord], specs: list[str], is_needed: Callable[[str], bool]
) -> list[rattler.RepoDataRecord]:
    """Returns what was asked for, and its dependencies other than through a needless package."""
    by_name = {record.name.normalized: record for record in records}
    kept: dict[str, rattler.RepoDataRecord] = {}
    pending = [_name(spec) for spec in specs]
    while pending:
        name = pending.pop()
        if name in by_name and name not in kept:
            kept[name] = by_name[name]
            pending += filter(is_needed, map(_name, kept[name].depends))
    return list(kept.values())


def _is_needed_to_run(name: str) -> bool:
    return not any(fnmatch(name, pattern) for pattern in NEEDLESS)


def _name(spec: str) -> str:
    return re.split(r"[\s=<>!~\[]", spec)[0].lower()


async def unpack(channel: str, platform: str, specs: list[str]) -> None:
    """Fills ./prefix with a platform's files exactly as they were published.

    An installation would write the controller's paths into them, and then have to sign Apple's
    anew, which only a Mac can.
    """
    here = Path.cwd()
    system = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
        )
        for name, version in SYSTEMS[platform.partition("-")[0]].items()
    ]
    solution = await rattler.solve(
        [channel],
        specs,
        gateway=rattler.Gateway(cache_dir=here / "repodata"),
        platforms=[rattler.Subdir(platform), rattler.Subdir("noarch")],
        virtual_packages=system,
        strategy="lowest-direct" if any(">=" in spec for spec in specs) else "highest",
    )
    records = needed(solution, specs, lambda name: name in PARTS)
    reporter = Reporter(records)  # type: ignore[abstract]  # the other callbacks do nothing
    client = rattler.Client.default_client()
    for token, record in enumerate(records):
        archive = here / record.file_name
        if record.url.startswith("file:"):
            shutil.copyfile(url2pathname(urlsplit(record.url).path), archive)
        else:
            with archive.open("wb") as file:
                writer = ReportingFile(file, reporter, token)
                await package_streaming.download_to_writer(client, record.url, writer)
        if record.sha256 not in (None, hashlib.sha256(archive.read_bytes()).digest()):
            raise ValueError(
                f"{record.file_name} does not have the checksum that the channel lists"
            )
        package_streaming.extract(archive, here / "prefix")
        shutil.rmtree(here / "prefix" / "info")
        reporter.on_populate_cache_complete(token)
    versions = {record.name.normalized: str(record.version) for record in records}
    (here / "prefix" / "versions.json").write_text(json.dumps(versions))


async def install(channel: str, final_prefix: str, specs: list[str]) -> None:
    """Fills ./prefix with what `final_prefix` still lacks to run these programs on this machine."""
    here = Path.cwd()
    listed = Path(final_prefix).glob("conda-meta/*.json")
    present = [rattler.PrefixRecord.from_path(path) for path in listed]
    solve = partial(
        rattler.solve,
        [channel],
        gateway=rattler.Gateway(cache_dir=here / "repodata"),
        pinned_packages=present,
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    wanted = [spec for spec in specs if not spec.endswith("?")]
    try:
        solution = await solve([spec.removesuffix("?") for spec in specs])
    except SolverError:
        solution = await solve(wanted)
    names = {record.name.normalized for record in present}
    records = needed(solution, wanted, _is_needed_to_run)
    records = [record for record in records if record.name.normalized not in names]
    await rattler.install(
        records,
        here / "prefix",
        cache_dir=here / "packages",
        alternative_target_prefix=final_prefix,
        execute_link_scripts=False,
        show_progress=False,
        reporter=Reporter(records),  # type: ignore[abstract]  # the other callbacks do nothing
    )
    for pattern in BULK:
        for path in (here / "prefix").glob(pattern):
            path.unlink(missing_ok=True)


def main() -> int:
    channel, (final_prefix, *specs) = os.environ["ORCH_CONDA_CHANNEL"], sys.argv[1:]
    try:
        if specs[0].startswith("@"):
            asyncio.run(unpack(channel, specs[0].removeprefix("@"), specs[1:]))
        else:
            asyncio.run(install(channel, final_prefix, specs))
    except Exception as error:
        cause = re.sub(r"(?<=://)[^/\s]*@|(?<=/t/)[^/\s]+/", "", " ".join(str(error).split()))
        print(f"{type(error).__name__}: {cause}", flush=True)
        return 1
    return 0


if __name__ == "__main__":
    # rattler's threads may still call into Python while it shuts down, and crash it.
    os._exit(main())

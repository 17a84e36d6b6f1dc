"""The download itself, as a program: rattler's threads can only be stopped with their process.

Usage: worker.py FINAL_PREFIX SPEC...   It fills ./prefix, and prints its progress.
"""

import asyncio
import os
import re
import sys
import threading
import time
from fnmatch import fnmatch
from pathlib import Path

import rattler
from rattler.install import InstallerReporter

# Headers, linkers and run-times that LLVM's packages ask for, and that zig stands in for.
NEEDLESS = (
    "llvmdev", "sysroot_*", "kernel-headers_*", "binutils*", "ld_impl_*", "ld64*", "cctools*",
    "libgcc-devel_*", "libstdcxx-devel_*", "libcxx-devel", "compiler-rt*", "llvm-openmp", "tzdata",
)  # fmt: skip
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


def needed(records: list[rattler.RepoDataRecord], specs: list[str]) -> list[rattler.RepoDataRecord]:
    """Returns what was asked for, and its dependencies other than through a needless package."""
    by_name = {record.name.normalized: record for record in records}
    kept: dict[str, rattler.RepoDataRecord] = {}
    pending = [_name(spec) for spec in specs]
    while pending:
        name = pending.pop()
        if name in by_name and name not in kept:
            kept[name] = by_name[name]
            names = map(_name, kept[name].depends)
            pending += [n for n in names if not any(fnmatch(n, pattern) for pattern in NEEDLESS)]
    return list(kept.values())


def _name(spec: str) -> str:
    return re.split(r"[\s=<>!~\[]", spec)[0].lower()


async def download(channel: str, final_prefix: str, specs: list[str]) -> None:
    here = Path.cwd()
    # A first spec such as `@linux-aarch64` asks for another platform's libraries.
    foreign = rattler.Platform(specs.pop(0)[1:]) if specs[0].startswith("@") else None
    name, version = rattler.PackageName("__glibc"), rattler.Version("2.28")
    glibc = rattler.GenericVirtualPackage(name, version, rattler.BuildString("0"))
    solution = await rattler.solve(
        [channel],
        specs,
        gateway=rattler.Gateway(cache_dir=here / "repodata"),
        platforms=[foreign, rattler.Platform("noarch")] if foreign else None,
        virtual_packages=[glibc] if foreign else rattler.VirtualPackage.detect(),
    )
    records = needed(solution, specs)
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
    try:
        asyncio.run(download(os.environ["ORCH_CONDA_CHANNEL"], sys.argv[1], sys.argv[2:]))
    except Exception as error:
        cause = re.sub(r"(?<=://)[^/\s]*@|(?<=/t/)[^/\s]+/", "", " ".join(str(error).split()))
        print(f"{type(error).__name__}: {cause}", flush=True)
        return 1
    return 0


if __name__ == "__main__":
    # rattler's threads may still call into Python while it shuts down, and crash it.
    os._exit(main())

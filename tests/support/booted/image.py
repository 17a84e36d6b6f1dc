"""The board's kernel, and its whole system as an initramfs. No install script has to run."""

import hashlib
import lzma
import re
import stat
import subprocess
import tarfile
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from orchestrator.schema.errors import ToolchainError
from orchestrator.schema.events import Progress, ignore
from orchestrator.system.files import tools_dir
from orchestrator.system.process import locked
from tests.support.booted import debian

KERNEL = "linux-image-arm64-16k"
USERLAND = (
    "adbd", "busybox", "coreutils", "dash", "e2fsprogs", "findutils", "grep", "libc-bin",
    "mount", "openssh-server", "sed", "tar", "util-linux",
)  # fmt: skip
MODULES = ("virtio_mmio", "virtio_net", "virtio_blk", "crc32c_generic", "ext4")
_UNUSED = re.compile(r"usr/(share|lib/(systemd|[^/]+/(gconv|perl[^/]*|systemd)))/")


def image(listen=ignore):
    """The folder of `kernel` and `initramfs`. It exists only once it is whole."""
    recipe = Path(__file__).read_bytes() + debian.SUITE.encode()
    folder = tools_dir() / f"board-{hashlib.sha256(recipe).hexdigest()[:8]}"
    with locked(folder.with_name(f".{folder.name}.lock")):
        if not folder.is_dir():
            with TemporaryDirectory(prefix=".board-", dir=folder.parent) as staging:
                _build(Path(staging), listen).rename(folder)
            listen(Progress("board", "built", finished=True))
    return folder


def cpio(entries):
    """Linux's `newc` format, from (name, mode, content). Root owns everything."""
    for number, (name, mode, content) in enumerate([*entries, ("TRAILER!!!", 0, b"")], 1):
        path = name.encode() + b"\0"
        fields = (number, mode, 0, 0, 1, 0, len(content), 0, 0, 0, 0, len(path), 0)
        for part in (b"070701" + b"%08x" * 13 % fields + path, content):
            yield part + bytes(-len(part) % 4)


def _build(staging, listen):
    listen(Progress("board", f"downloading Debian {debian.SUITE} for arm64"))
    archive = debian.Archive(staging / "apt")
    userland, kernel = archive.with_dependencies(USERLAND), archive.kernel(KERNEL)
    listen(Progress("board", "unpacking"))
    built = staging / "image"
    built.mkdir()
    entries = [
        (name, stat.S_IFLNK | 0o777, f"usr/{name}".encode()) for name in ("bin", "lib", "sbin")
    ]
    entries[:0] = [
        (name, stat.S_IFDIR | 0o755, b"")
        for name in ("usr", "usr/bin", "usr/lib", "usr/sbin", "modules")
    ]
    entries += [entry for deb in userland for entry in _entries(deb) if not _UNUSED.match(entry[0])]
    packed = {}
    for name, _, content in _entries(kernel):
        if name.startswith("boot/vmlinuz"):
            (built / "kernel").write_bytes(content)
        elif name.endswith(".ko.xz"):
            packed[PurePosixPath(name).name.removesuffix(".ko.xz").replace("-", "_")] = content
    for place, (name, module) in enumerate(_in_load_order(MODULES, packed).items()):
        entries.append((f"modules/{place:02}-{name}.ko", stat.S_IFREG | 0o644, module))
    with (built / "initramfs").open("wb") as file:
        file.writelines(cpio(entries))
    return built


def _entries(deb):
    command = ["dpkg-deb", "--fsys-tarfile", deb]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE) as unpacking,
        tarfile.open(fileobj=unpacking.stdout, mode="r|") as members,
    ):
        for member in members:
            name = str(PurePosixPath(member.name))
            if member.isfile():
                yield name, stat.S_IFREG | member.mode, members.extractfile(member).read()
            elif member.issym() or member.islnk():
                target = member.linkname.removeprefix(".") if member.islnk() else member.linkname
                yield name, stat.S_IFLNK | 0o777, target.encode()
            elif name not in (".", "bin", "lib", "sbin"):
                yield name, stat.S_IFDIR | member.mode, b""
        unpacking.stdout.read()
    if unpacking.returncode:
        raise ToolchainError(f"board: dpkg-deb could not unpack {deb.name}. Try again.")


def _in_load_order(names, packed):
    """A module that the package lacks is built into the kernel."""
    ordered = {}
    for name in names:
        if name in packed:
            module = lzma.decompress(packed[name])
            needs = re.search(rb"\0depends=([^\0]*)", module)[1].decode().replace("-", "_")
            ordered |= _in_load_order(needs.split(","), packed) | {name: module}
    return ordered

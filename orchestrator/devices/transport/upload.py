"""Files on their way to a device, read piece by piece so that none is held in memory."""

import re
import tarfile
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path

from orchestrator.schema.errors import DeviceError

_PIECE_BYTES = 256 << 10
_DISK_FULL = re.compile(r"No space left|quota exceeded|Wrote only \d+ of", re.IGNORECASE)


class Content:
    """A file's bytes. Their number is announced before they are read."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self._size = path.stat().st_size
        except OSError as error:
            raise self._unreadable(error.strerror) from None

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[bytes]:
        left = self._size
        try:
            with self._path.open("rb") as file:
                while data := file.read(min(left, _PIECE_BYTES)):
                    left -= len(data)
                    yield data
        except OSError as error:
            raise self._unreadable(error.strerror) from None
        if left:
            raise DeviceError(f"{self._path} shrank while it was being uploaded. Run again.")

    def _unreadable(self, cause: str | None) -> DeviceError:
        return DeviceError(f"Cannot read {self._path} to upload it: {cause}.")


Part = bytes | Content


def pieces_of(parts: Iterable[Part]) -> Iterator[memoryview]:
    """Yields the bytes to send. Small parts are joined, so that they share packets."""
    piece = bytearray()
    for data in chain.from_iterable([part] if isinstance(part, bytes) else part for part in parts):
        piece += data
        if len(piece) >= _PIECE_BYTES:
            yield memoryview(piece)
            piece = bytearray()
    yield memoryview(piece)


def archive_of(files: Mapping[str, Path]) -> list[Part]:
    """Makes the tar that scripts/upload.sh expects: each `files/NAME`, then `complete`."""
    parts: list[Part] = []
    for name, path in files.items():
        if name in ("", ".", "..") or "/" in name or "\0" in name:
            raise DeviceError(f"Cannot upload {path} as {name!r}: that is not a plain file name.")
        size = len(content := Content(path))
        parts += [_header(f"files/{name}", size), content, bytes(-size % tarfile.BLOCKSIZE)]
    parts += [_header("complete", 0), bytes(2 * tarfile.BLOCKSIZE)]
    return [*parts, bytes(-sum(map(len, parts)) % tarfile.RECORDSIZE)]


def _header(name: str, size: int) -> bytes:
    member = tarfile.TarInfo(name)
    member.size = size
    member.mode = 0o700
    member.mtime = 86_400  # GNU tar warns of dates at the epoch and in the future.
    return member.tobuf(tarfile.GNU_FORMAT)


def upload_failure(folder: str, complaint: str) -> DeviceError:
    if _DISK_FULL.search(complaint):
        return DeviceError(
            f"The disk that holds {folder} is full. "
            "Free some space, or set `workdir` to a folder on another disk."
        )
    return DeviceError(
        f"Cannot upload to {folder} ({complaint}). Set `workdir` to a folder you may write to."
    )

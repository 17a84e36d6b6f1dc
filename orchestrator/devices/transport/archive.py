"""Files as one tar archive, made piece by piece so that none is held in memory."""

import os
import tarfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from orchestrator.schema.errors import DeviceError

_PIECE_BYTES = 256 << 10


def tar_pieces(files: Mapping[str, Path]) -> Iterator[bytes]:
    """`files/NAME` for each file, then an empty `complete`, as scripts/upload.sh expects."""
    piece = bytearray()
    total_bytes = 0
    for part in _parts(files):
        piece += part
        total_bytes += len(part)
        if len(piece) >= _PIECE_BYTES:
            yield bytes(piece)
            piece.clear()
    yield bytes(piece) + bytes(-total_bytes % tarfile.RECORDSIZE)


def _parts(files: Mapping[str, Path]) -> Iterator[bytes]:
    for name, path in files.items():
        if name in ("", ".", "..") or "/" in name or "\0" in name:
            raise DeviceError(f"Cannot upload {path} as {name!r}: that is not a plain file name.")
        try:
            yield from _member(f"files/{name}", path)
        except OSError as error:
            raise DeviceError(f"Cannot read {path} to upload it: {error.strerror}.") from None
    yield _header("complete", 0)
    yield bytes(2 * tarfile.BLOCKSIZE)


def _member(name: str, path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        size = left = os.fstat(file.fileno()).st_size
        yield _header(name, size)
        while left:
            data = file.read(min(left, _PIECE_BYTES))
            if not data:
                raise DeviceError(f"{path} shrank while it was being uploaded. Run again.")
            left -= len(data)
            yield data
    yield bytes(-size % tarfile.BLOCKSIZE)


def _header(name: str, size: int) -> bytes:
    member = tarfile.TarInfo(name)
    member.size = size
    member.mode = 0o755
    member.mtime = 86_400  # GNU tar warns of dates at the epoch and in the future.
    return member.tobuf(tarfile.GNU_FORMAT)

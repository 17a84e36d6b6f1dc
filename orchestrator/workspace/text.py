"""Reading a user's text file, whichever editor saved it."""

import codecs
import stat
from pathlib import Path

from orchestrator.schema.errors import InputError, suggest

# UTF-32 comes first: its little-endian mark starts with UTF-16's.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def read_text(path: Path, max_bytes: int) -> str:
    """The file's text, with no byte order mark and with `\\n` ending each line."""
    content = _read_bytes(path, max_bytes)
    encoding = _encoding_of(content)
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content[: error.start].decode(encoding, "replace").count("\n") + 1
        raise InputError(
            f"{path}:{line}: this is not {encoding.upper()} text. Save the file as UTF-8."
        ) from None
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _read_bytes(path: Path, max_bytes: int) -> bytes:
    try:
        if stat.S_ISDIR(path.stat().st_mode):
            raise InputError(f"{path}: this is a folder. Name a file in it.")
        with path.open("rb") as file:
            content = file.read(max_bytes + 1)
    except FileNotFoundError:
        siblings = [sibling.name for sibling in path.parent.glob("*")]
        hint = suggest(path.name, siblings)
        raise InputError(
            f"{path}: no such file. {hint if hint.endswith('?') else 'Check the path.'}"
        ) from None
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise InputError(f"{path}: {cause}. Check the path and its rights.") from None
    if len(content) > max_bytes:
        raise InputError(
            f"{path}: larger than the limit of {max_bytes >> 20} MiB. Check that it is the "
            "file you meant, or split it."
        )
    return content


def _encoding_of(content: bytes) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if content.startswith(mark):
            return encoding
    if content[:1] == b"\0":
        return "utf-16-be"
    return "utf-16-le" if content[1:2] == b"\0" else "utf-8"

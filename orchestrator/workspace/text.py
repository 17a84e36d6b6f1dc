"""Reading a user's text file, whichever editor saved it."""

import json
import os
from pathlib import Path

from orchestrator.schema.errors import InputError, suggest


def read_text(path: Path, max_bytes: int) -> str:
    """With `\\n` ending each line. A byte that is not UTF-8 is kept, as a surrogate escape."""
    try:
        with path.open("rb") as file:
            content = file.read(max_bytes + 1)
        if len(content) > max_bytes:
            raise InputError(
                f"{path}: larger than the limit of {max_bytes >> 20} MiB. Check that it is the "
                "file you meant, or split it."
            )
        # YAML tells UTF-8, UTF-16 and UTF-32 apart by the same first bytes as JSON.
        text = content.decode(json.detect_encoding(content), "surrogateescape")
    except IsADirectoryError:
        raise InputError(f"{path}: this is a folder. Name a file in it.") from None
    except FileNotFoundError:
        raise InputError(f"{path}: no such file. {suggest_file(path)}") from None
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: this is not {error.encoding} text. Save it as UTF-8.") from None
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise InputError(f"{path}: {cause}. Check the path and its rights.") from None
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def suggest_file(path: Path) -> str:
    near = path.parent.glob("*") if os.access(path.parent, os.R_OK) else ()
    hint = suggest(path.name, [sibling.name for sibling in near])
    return hint if hint.endswith("?") else "Check the path."

"""One model in one JSON file, written whole or not at all."""

import errno
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from orchestrator.schema.base import Model
from orchestrator.schema.errors import StoreError
from orchestrator.system.files import write_atomically

FORMAT_VERSION = 1
Document = TypeVar("Document", bound=Model)


@contextmanager
def storing(path: Path) -> Iterator[None]:
    """Turns a failure to write `path` into an error that says what to do."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            fact, fix = "the disk is full", "Free some space (orch prune)"
        else:
            fact, fix = f"cannot write it ({error.strerror})", "Check the path and its rights"
        raise StoreError(
            f"{path}: {fact}. What was saved before is kept. "
            f"{fix}, or choose another folder with --results DIR."
        ) from error


def write_document(path: Path, document: Model) -> None:
    with storing(path):
        write_atomically(path, document.model_dump_json().encode() + b"\n")


def read_document(path: Path, model: type[Document]) -> Document:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise StoreError(
            f"{path}: cannot read it ({error.strerror}). Restore it from a copy or mend its rights."
        ) from error
    try:
        return model.model_validate_json(content)
    except ValidationError as error:
        if (version := _version_of(content)) > FORMAT_VERSION:
            raise StoreError(
                f"{path}: written by a newer orch (format {version}; this one reads format "
                f"{FORMAT_VERSION}). Upgrade orch to read it."
            ) from None
        first = error.errors()[0]
        cause = ": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]]))
        raise StoreError(
            f"{path}: damaged ({cause[:200]}). Restore it from a copy, or measure again."
        ) from None


def _version_of(content: bytes) -> int:
    try:
        version = json.loads(content)["format_version"]
    except (ValueError, LookupError, TypeError, RecursionError):
        return 0
    return version if isinstance(version, int) else 0

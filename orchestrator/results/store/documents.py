"""One model in one JSON file, written whole or not at all."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError
from pydantic_core import from_json, to_json

from orchestrator.results.store.migrations import migrate
from orchestrator.schema.base import Model
from orchestrator.schema.errors import StoreError, first_problem
from orchestrator.schema.events import Listener, Notice, ignore
from orchestrator.system.files import write_atomically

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


def read_document(path: Path, model: type[Document], listen: Listener = ignore) -> Document:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise StoreError(
            f"{path}: cannot read it ({error.strerror}). Restore it from a copy or mend its rights."
        ) from error
    with suppress(ValidationError):
        return model.model_validate_json(content)
    try:
        return _of_another_release(path, content, model, listen)
    except ValidationError as error:
        raise StoreError(
            f"{path}: damaged ({first_problem(error)[:200]}). "
            "Restore it from a copy, or measure again."
        ) from None


def _of_another_release(
    path: Path, content: bytes, model: type[Document], listen: Listener
) -> Document:
    # What cannot be migrated is left for validation to describe.
    with suppress(ValueError, LookupError, TypeError, AttributeError, ZeroDivisionError):
        parsed, known = from_json(content), model.model_fields["format_version"].default
        migrate(model.__name__, parsed)
        if parsed["format_version"] > known:
            raise StoreError(
                f"{path}: written by a newer orch (format {parsed['format_version']}; this one "
                f"reads format {known}). Upgrade orch to read it."
            )
        content = to_json(parsed)
    try:
        return model.model_validate_json(content)
    except ValidationError as error:
        document = model.model_validate_json(content, extra="ignore")
        for key in dict.fromkeys(problem["loc"][-1] for problem in error.errors()):
            listen(Notice(f"Passed over the stored key '{key}'. A newer orch may know it."))
        return document

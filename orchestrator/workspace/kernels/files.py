"""The data files that a manifest names."""

import os
from dataclasses import replace
from pathlib import Path

from orchestrator.schema.base import File
from orchestrator.system.files import sha256_of, storable
from orchestrator.system.operation import once_an_operation
from orchestrator.workspace.params.scope import Scope
from orchestrator.workspace.text import suggest_file
from orchestrator.workspace.words import controller_path
from orchestrator.workspace.yaml.node import Node

MAX_FILE_BYTES = 4 << 30

_digest_of = once_an_operation(sha256_of)


def filled(node: Node, scope: Scope) -> Node:
    return replace(node, value=scope.word(node))


def named_file(node: Node, scope: Scope) -> File:
    return file_at(controller_path(filled(node, scope)), node)


def file_at(path: Path, named_by: Node) -> File:
    if not os.path.isfile(path):
        fact = "is not a file" if os.path.lexists(path) else "does not exist"
        raise named_by.error(f"{path} {fact}. {suggest_file(path)}")
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise named_by.error(
                f"{path} is over the limit of {MAX_FILE_BYTES >> 30} GiB. Use a smaller file."
            )
        return File(path=storable(str(path)), sha256=_digest_of(path))
    except OSError as error:
        raise named_by.error(f"{path}: {error.strerror}. Check its rights.") from None

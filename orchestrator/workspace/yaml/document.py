"""The one reader of YAML files. Every error names the file, the line, the cause and the fix."""

from dataclasses import dataclass
from pathlib import Path

from orchestrator.schema.errors import InputError
from orchestrator.workspace.text import read_text
from orchestrator.workspace.yaml.conform import M, to_model
from orchestrator.workspace.yaml.node import Node
from orchestrator.workspace.yaml.syntax import parse_yaml

MAX_FILE_BYTES = 1 << 20


@dataclass(frozen=True)
class Document:
    root: Node

    def parse(self, model: type[M]) -> M:
        return to_model(self.root, model)

    def error(self, message: str, *steps: str | int) -> InputError:
        """An error at the line of these keys and indices, as in `error("...", "args", 0)`."""
        return self.root.find(*steps).error(message)


def read_document(path: Path) -> Document:
    return Document(parse_yaml(read_text(path, MAX_FILE_BYTES), path))

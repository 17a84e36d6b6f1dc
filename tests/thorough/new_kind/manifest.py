"""A `canned.yaml`."""

from orchestrator.workspace.yaml.document import read_document


def time_in(path):
    return int(read_document(path).find("ns").value)

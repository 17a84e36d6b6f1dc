"""Finds a kind by its name or by a user's file. A kind is imported only when it is needed."""

from importlib import import_module

from orchestrator.kinds.kind import Kind
from orchestrator.schema.errors import InputError, StoreError
from orchestrator.workspace.kernels.lookup import Found, kind_names


def kind_named(name: str) -> Kind:
    if name not in kind_names():
        raise StoreError(f"A stored case is a '{name}', which this orch lacks. Upgrade orch.")
    kind: Kind = import_module(f"orchestrator.kinds.{name}.kind").KIND
    return kind


def kind_of(found: Found) -> Kind:
    if found.manifest_kind:
        return kind_named(found.manifest_kind)
    for kind in map(kind_named, kind_names()):
        if kind.claims(found.path):
            return kind
    raise InputError(f"{found.path} is no kernel, program or model. Name one of those with -k.")

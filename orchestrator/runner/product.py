"""What `orch build` made of one case."""

from orchestrator.schema.base import Model
from orchestrator.schema.build import Build
from orchestrator.schema.results import Case, Status


class Product(Model):
    case: Case
    """Its device is the profile's name."""
    status: Status
    message: str | None = None
    build: Build | None = None
    executable: str | None = None
    oracle: str | None = None
    """For a kernel with no reference, the executable whose outputs count as right."""

"""A kernel's memory on the device: where buffers lie, what they hold, and what must come out."""

from typing import Literal

from orchestrator.schema.base import DType, Model, Sha256
from orchestrator.schema.kernel import Signature, Tolerance


class Region(Model):
    """The memory of one buffer, or of several that overlap."""

    members: dict[str, int]
    """Each buffer's offset in bytes from the region's start."""
    offset: int
    """From a page border."""
    size_bytes: int
    dtype: DType
    access: Literal["read_only", "write_only", "updated"]
    data: Sha256 | None
    """The first contents. Like expected outputs, they repeat if the file is short."""


class Output(Model):
    name: str
    dtype: DType
    shape: tuple[int, ...]
    expected: Sha256 | None
    """None without a reference: the device then gets them from `opt0_llc0`."""
    tolerance: Tolerance
    rel_to_rms: float = 0.0
    """A further margin, as a share of the expected values' root mean square."""


class Layout(Model):
    format_version: Literal[1] = 1
    signature: Signature
    regions: tuple[Region, ...]
    outputs: tuple[Output, ...]

    @property
    def has_reference(self) -> bool:
        return all(output.expected for output in self.outputs)

    @property
    def data(self) -> tuple[Sha256, ...]:
        """The data files that an executable with this layout reads."""
        hashes = [*(r.data for r in self.regions), *(output.expected for output in self.outputs)]
        return tuple(dict.fromkeys(sha256 for sha256 in hashes if sha256))


def file_name(sha256: str) -> str:
    """What a data file, or any other upload, is called beside the executables."""
    return f"orch-{sha256[:32]}"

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
    access: Literal["read_only", "write_only", "updated", "scratch"]
    data: Sha256 | None
    """The first contents. Like expected outputs and margins, they repeat if the file is short."""
    padding: int = 0
    """Bytes past the end that may be read."""
    limits: tuple[float, float] | None = None
    """For random floats, the range within which they may be moved."""


class Rounding(Model):
    """What is known of an output's rounding before anything has run."""

    terms: float
    """In the sum behind one element."""
    unit: float
    """The largest relative error of one rounding to the output's type."""
    least_share: float
    """The relative error that is granted however short the sum."""
    spread: float
    """The narrowest input range as a share of its largest value; 0 if an input is not random."""
    input_size: float
    """Of a typical input, and 1 at the least."""


class Output(Model):
    name: str
    dtype: DType
    shape: tuple[int, ...]
    expected: Sha256 | None
    """None without a reference: the device then gets them, and `margins`, from `opt0_llc0`."""
    tolerance: Tolerance
    rel_to_rms: float = 0.0
    """In format 1, a further margin, as a share of the expected values' root mean square."""
    margins: Sha256 | None = None
    """A further margin for each element, as the top 16 bits of a double."""
    rounding: Rounding | None = None
    """None for integers, and under the user's own tolerance."""


class InputSet(Model):
    """One set of inputs for the check launch, with the outputs that it must give."""

    data: tuple[Sha256 | None, ...]
    """For each region."""
    expected: tuple[Sha256 | None, ...]
    """For each output, as are `margins`. An infinite margin leaves an output out."""
    margins: tuple[Sha256 | None, ...]
    grid: float
    """What a product of two inputs is a multiple of; 0 in a set for integer outputs."""
    family: int = 0
    """Sets that are exact together or not at all. `opt0_llc0` picks the first that is."""


class Layout(Model):
    format_version: Literal[2] = 2
    signature: Signature
    regions: tuple[Region, ...]
    outputs: tuple[Output, ...]
    trials: tuple[InputSet, ...] = ()
    """The input sets beyond the timed one. On these, no term of a sum can hide in rounding."""
    hides_terms: bool = False
    """Whether the margins on the timed inputs are wider than a typical term of their sums."""

    @property
    def has_reference(self) -> bool:
        return all(output.expected for output in self.outputs)

    @property
    def timed_set(self) -> InputSet:
        return InputSet(
            data=tuple(region.data for region in self.regions),
            expected=tuple(output.expected for output in self.outputs),
            margins=tuple(output.margins for output in self.outputs),
            grid=0.0,
        )

    @property
    def data(self) -> tuple[Sha256, ...]:
        """The data files that an executable with this layout reads."""
        sets = (self.timed_set, *self.trials)
        hashes = [sha256 for s in sets for sha256 in (*s.data, *s.expected, *s.margins)]
        return tuple(dict.fromkeys(filter(None, hashes)))


def file_name(sha256: str) -> str:
    """What a data file, or any other upload, is called beside the executables."""
    return f"orch-{sha256[:32]}"

"""What is known of a loop from its machine code."""

from typing import Literal

from orchestrator.schema.base import Model

Remainder = Literal["none", "loop", "unrolled"]


class HotLoop(Model):
    function: str
    depth: int
    """1 for an outermost loop; 0 where the work was unrolled so far that no loop is left."""
    lines: tuple[str, ...]
    """Its listing, without inner loops and with names for addresses, so that two builds compare."""
    instructions: int
    undecoded: int
    """Instructions that the decoder does not know."""
    lanes: int
    """1 in a scalar loop. With SVE, the least that any CPU gives."""
    vector_bits: int | None
    scalable: bool
    has_simd: bool
    """Whether any instruction computes on several lanes, even if the main arithmetic does not."""
    elements: int | None
    """How many an iteration handles, by the steps of its addresses. None where they do not tell."""
    iterations: int | None
    """How many run in one call of the kernel: the most, if the data can end the loop sooner."""
    weight: float
    """The iterations, or where they are unknown a stand-in that serves to put loops in order."""
    rough_cycles: float
    """The time of an iteration, on no core in particular."""
    is_innermost: bool
    stack_loads: int
    stack_stores: int
    remainder: Remainder
    """What handles the elements that do not fill an iteration."""
    ordered_reduction: bool
    """Whether the lanes are added up one by one."""
    calls: tuple[str, ...]
    places: tuple[int, ...]
    """Offsets in its function of its instructions, those that best tell its line first."""

    @property
    def vectorized(self) -> bool:
        return self.lanes > 1

    @property
    def unroll(self) -> int | None:
        if self.elements and self.elements % self.lanes == 0:
            return self.elements // self.lanes
        return None

    @property
    def cost(self) -> float:
        return self.weight * self.rough_cycles

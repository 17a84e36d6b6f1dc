"""What a variant's code is, and why."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from orchestrator.schema.base import DType, Model, Params
from orchestrator.schema.build import Build
from orchestrator.schema.results import Case
from orchestrator.toolchain.code.loops import HotLoop


class CycleEstimate(Model):
    """From llvm-mca: no measurement, and as if every load hit L1."""

    cycles_per_iteration: float
    cycles_per_element: float
    model: str
    """The CPU whose scheduling model was used."""


class Reason(Model):
    """Why a loop stayed scalar, wholly or in part."""

    text: str
    advice: str | None = None
    llvm_says: str | None = None


class Code(Model):
    """What one build holds."""

    build: Build | None = None
    loop: HotLoop | None = None
    overlap_check: bool | None = None
    """Whether a run-time test of the pointers guards vector code, with a scalar fallback."""
    estimate: CycleEstimate | None = None
    reasons: tuple[Reason, ...] = ()
    notes: tuple[str, ...] = ()


class Explanation(Code):
    """One variant. With a `message` it did not build, and has no code."""

    case: Case
    """Its `device` is a profile's name, a device of a run, or this machine."""
    status: Literal["ok", "build_failed", "skipped"] = "ok"
    message: str | None = None


class Gain(Model):
    """A speed-up with its 95% interval, where there were rounds enough for one."""

    value: float
    low: float | None
    high: float | None


class Split(Model):
    """The measured speed-up of `opt3_llc3` over `opt0_llc0`, divided at `opt3_novec`."""

    device: str
    kernel: str
    params: Params
    dtype: DType
    llvm: str
    scalar: Gain | None = None
    simd: Gain | None = None
    total: Gain | None = None
    message: str | None = None
    """Why there is no split, or why it needs care."""


Errand = tuple[Case, Callable[[], Code]]


class Findings(NamedTuple):
    explanations: Sequence[Explanation]
    splits: Sequence[Split]
    run_id: str | None

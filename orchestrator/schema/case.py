"""A case: one job, done in one way on one device."""

from collections.abc import Collection, Hashable

from pydantic import PositiveInt

from orchestrator.schema.base import DType, Model, Params, kernel_label


class Case(Model):
    """The job is what is computed. The way is the variant, the toolchain and the tunables."""

    device: str
    kernel: str
    params: Params
    dtype: DType | None
    """None for a kind that has no element type."""
    variant: str
    llvm: str
    threads: PositiveInt = 1
    kind: str
    """The name of its folder in `kinds/`."""
    tunables: tuple[str, ...] | None = ()
    """The params that change how the job is done and not what is computed, such as a tile size.

    One that a run sweeps is not among them, as it tells that run's cases apart.
    Formats 1 and 2 did not record them, which gives None.
    """

    @property
    def benchmark(self) -> tuple[Hashable, ...]:
        """Identifies the kernel with all its params, whichever device and variant."""
        return self.kernel, tuple(sorted(self.params.items())), self.dtype, self.threads

    @property
    def key(self) -> tuple[Hashable, ...]:
        """Identifies the case within a run."""
        return self.device, *self.benchmark, self.variant, self.llvm

    @property
    def family(self) -> tuple[Hashable, ...]:
        """Identifies the cases that differ from this one only in params or toolchain."""
        return self.device, self.kernel, self.dtype, self.threads, self.variant

    @property
    def case(self) -> "Case":
        """Returns the case without the fields that a subclass adds."""
        return Case(**{name: getattr(self, name) for name in Case.model_fields})

    @property
    def kernel_label(self) -> str:
        return kernel_label(self.kernel, self.params, self.dtype, self.threads)

    @property
    def label(self) -> str:
        return f"{self.device} / {self.kernel_label} / {self.variant}"


def does_same_job(first: Case, second: Case) -> bool:
    """Whether two cases are of one family, and their params differ in tunables alone."""
    if first.family != second.family:
        return False
    if first.params == second.params:
        return True
    return _job_params(first, second.tunables) == _job_params(second, first.tunables)


def _job_params(case: Case, if_unknown: Collection[str] | None) -> Params:
    tunables = if_unknown if case.tunables is None else case.tunables
    return {name: value for name, value in case.params.items() if name not in (tunables or ())}

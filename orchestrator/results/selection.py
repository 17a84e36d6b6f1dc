"""Which of the stored cases the user asks about."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from orchestrator.schema.base import DType
from orchestrator.schema.results import Case, Request


@dataclass(frozen=True)
class Selection:
    """Which of a run's cases to look at. An empty field admits all."""

    devices: Sequence[str] = ()
    kernels: Sequence[str] = ()
    variants: Sequence[str] = ()
    params: Mapping[str, Sequence[int | float]] = field(default_factory=dict)
    dtypes: Sequence[DType] = ()

    @classmethod
    def of(cls, request: Request) -> Self:
        return cls(
            request.devices, request.kernels, request.variants, request.params, request.dtypes
        )

    def admits_kernel(self, case: Case) -> bool:
        names = {name for k in self.kernels for name in (k, Path(k).resolve().name, Path(k).stem)}
        return (
            (not self.devices or case.device in self.devices)
            and (not names or "all" in self.kernels or case.kernel in names)
            and (not self.dtypes or case.dtype in self.dtypes)
            and all(case.params.get(name) in values for name, values in self.params.items())
        )

    def admits(self, case: Case) -> bool:
        return self.admits_kernel(case) and (not self.variants or case.variant in self.variants)

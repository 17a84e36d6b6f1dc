"""Predictions with their working shown: ridge, attainable rate, and the figures behind them."""

from collections.abc import Iterator
from typing import Literal

from orchestrator.ceilings.roofs import bandwidth_for, is_compute_bound, peak_of, predict
from orchestrator.schema.base import DType, Model, Params
from orchestrator.schema.roofline import Figure, Machine, Origin, Workload


class Forecast(Model):
    """A prediction with all that it rests on. A bare intensity has no kernel, size or time."""

    machine: str
    kernel: str | None
    params: Params
    dtype: DType
    level: str
    bound: Literal["memory", "compute"]
    intensity: float | None
    predicted_ns: float | None
    origin: Origin
    ridge: float | None
    attainable_macs_per_s: float | None
    workload: Workload | None
    peak_macs_per_s: Figure | None
    bytes_per_s: Figure
    """For this kernel's working set and mix."""


class Outlook(Model):
    """What one machine can be expected to do."""

    machine: Machine
    forecasts: tuple[Forecast, ...]


def forecast(machine: Machine, kernel: str, params: Params, workload: Workload) -> Forecast:
    prediction = predict(workload, machine.ceilings)
    peak = peak_of(machine.ceilings, workload.dtype)
    bandwidth = bandwidth_for(workload, machine.ceilings)
    return Forecast(
        **dict(prediction),
        machine=machine.name,
        kernel=kernel,
        params=params,
        dtype=workload.dtype,
        ridge=peak.value / bandwidth.value if peak else None,
        attainable_macs_per_s=(
            1e9 * workload.work / prediction.predicted_ns
            if workload.work and prediction.predicted_ns
            else None
        ),
        workload=workload,
        peak_macs_per_s=peak,
        bytes_per_s=bandwidth,
    )


def forecasts_at(machine: Machine, intensity: float, dtype: DType) -> Iterator[Forecast]:
    """With no working set to pick a level by, one for each level, at its best mix."""
    peak = peak_of(machine.ceilings, dtype)
    for level in machine.ceilings.levels:
        bandwidth = max(level.bytes_per_s.values(), key=lambda figure: figure.value)
        slanted = bandwidth.value * intensity
        binding = peak if peak and is_compute_bound(1 / peak.value, 1 / slanted) else None
        yield Forecast(
            machine=machine.name,
            kernel=None,
            params={},
            dtype=dtype,
            level=level.name,
            bound="compute" if binding else "memory",
            intensity=intensity,
            predicted_ns=None,
            origin=(binding or bandwidth).origin,
            ridge=peak.value / bandwidth.value if peak else None,
            attainable_macs_per_s=binding.value if binding else slanted,
            workload=None,
            peak_macs_per_s=peak,
            bytes_per_s=bandwidth,
        )

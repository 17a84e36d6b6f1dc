"""Predictions with their working shown: ridge, attainable rate, and the figures behind them."""

from collections.abc import Iterator

from orchestrator.analysis.roofline import bandwidth_for, is_compute_bound, peak_of, predict
from orchestrator.schema.base import DType, Params
from orchestrator.schema.roofline import Forecast, Machine, Workload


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

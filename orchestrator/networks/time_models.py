"""What measuring a network's layers gives."""

from orchestrator.networks.models import CountedLayer
from orchestrator.results.models import Row
from orchestrator.schema.base import Model
from orchestrator.schema.roofline import Prediction


class PlannedLayer(CountedLayer):
    is_counted: bool
    """Pools are measured even under a convention that does not count them."""
    kernel: str | None
    reason: str | None = None
    """Why it has no kernel."""


class LayerTime(Model):
    row: Row
    """Of its kernel, which equal layers share."""
    roof: Prediction | None
    """For the layer as it is counted, with no padding. None on an emulated device."""
    efficiency: float | None
    gain_ns: float | None
    """The time above the roof."""


class TimeSum(Model):
    """Over the layers that have a time, each measured alone. It is no end-to-end latency."""

    layers: int
    sum_ns: float | None
    predicted_ns: float | None
    efficiency: float | None
    gain_ns: float | None


class Timing(Model):
    """The layers on one device, in one variant, by one toolchain."""

    label: str
    device: str
    variant: str
    llvm: str
    emulated: bool
    times: tuple[LayerTime | None, ...]
    """One for each of the measurement's layers; None for one with no kernel."""
    total: TimeSum


class Measurement(Model):
    run_id: str
    layers: tuple[PlannedLayer, ...]
    timings: tuple[Timing, ...]

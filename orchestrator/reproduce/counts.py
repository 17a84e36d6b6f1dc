"""Published figures of a network's traffic, counted again."""

from orchestrator.ceilings.roofs import is_compute_bound
from orchestrator.networks.models import Layer, Network
from orchestrator.networks.traffic import is_counted, stride_1_depthwise, traffic_of
from orchestrator.reproduce.models import Recount
from orchestrator.reproduce.published import Bound, Counting, PublishedCount


def recount(published: PublishedCount, network: Network) -> Recount:
    layers = _layers(network, published)
    intensity = traffic_of(layers).intensity
    contrast = _layers(network, published.contrast) if published.contrast else None
    bound: Bound | None = None
    deviation, agrees = None, False
    if intensity is not None and published.intensity:
        deviation = intensity / published.intensity - 1
        agrees = abs(intensity - published.intensity) <= published.within
    elif intensity is not None and published.ridge:
        bound = "compute" if is_compute_bound(intensity, published.ridge) else "memory"
        agrees = bound == published.bound
    return Recount(
        published=published,
        layers=len(layers),
        intensity=intensity,
        deviation=deviation,
        bound=bound,
        contrast_layers=None if contrast is None else len(contrast),
        contrast_intensity=traffic_of(contrast or []).intensity,
        verdict="not measured" if intensity is None else "agrees" if agrees else "differs",
    )


def _layers(network: Network, counting: Counting) -> list[Layer]:
    if counting.layers == "stride-1-depthwise":
        return stride_1_depthwise(network)
    counted = [layer for layer in network.layers if is_counted(layer, counting.convention)]
    return [layer for layer in counted if counting.layers in ("all", layer.kind)]

"""How much activation memory a network needs when its layers run in the order given."""

from collections import Counter
from itertools import accumulate

from orchestrator.networks.models import Kind, Network, Peak

FUSED_KINDS: set[Kind] = {"batchnorm", "activation"}


def peak_activations(network: Network, fuse: bool) -> Peak | None:
    """A buffer lives from the layer that writes it to the last that reads it."""
    layers = network.layers
    if not layers:
        return None
    shared = _in_place(network) if fuse else {}
    born = {tensor.name: (0, tensor.size_bytes) for tensor in network.inputs}
    last_use: dict[str, int] = {}
    for step, layer in enumerate(layers):
        born |= {t.name: (step, t.size_bytes) for t in layer.outputs if t.name not in shared}
        last_use |= {shared.get(t.name, t.name): step for t in (*layer.inputs, *layer.outputs)}
    last_use |= {shared.get(name, name): len(layers) - 1 for name in network.output_names}

    change = Counter[int]()
    for name, (step, size_bytes) in born.items():
        change[step] += size_bytes
        change[last_use.get(name, step) + 1] -= size_bytes
    live = list(accumulate(change[step] for step in range(len(layers))))
    return Peak(size_bytes=max(live), layer=layers[live.index(max(live))].name)


def _in_place(network: Network) -> dict[str, str]:
    """The buffer that each fused layer overwrites: its input's, unless another layer needs it."""
    needed = set(network.output_names)
    for layer in network.layers:
        if layer.kind not in FUSED_KINDS:
            needed.update(tensor.name for tensor in layer.inputs)
    shared: dict[str, str] = {}
    for layer in network.layers:
        spare = [tensor.name for tensor in layer.inputs if tensor.name not in needed]
        if layer.kind in FUSED_KINDS and spare:
            buffer = shared.get(spare[0], spare[0])
            shared |= {tensor.name: buffer for tensor in layer.outputs}
    return shared

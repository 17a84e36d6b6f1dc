title: MobileNet-v2's memory traffic
source: The opening chapter of a book on memory traffic in neural networks.
network: mobilenet_v2
counts:
  - label: whole network
    intensity: 4.3
    convention: fused
    contrast: {convention: conv-fc}
    note: The book does not say that it counts residual adds. That is likely, not confirmed.
  - label: depthwise layers
    intensity: 1.1
    layers: stride-1-depthwise
    contrast: {layers: depthwise}
  # The book gives its example chip's ridge, but neither its peak nor its bandwidth.
  - {label: whole network, ridge: 85, bound: memory}
  - {label: depthwise layers, ridge: 85, bound: memory, layers: stride-1-depthwise}
notes:
  - Counted at 224 × 224, FP32, batch 1, in MACs and not FLOPs. Traffic is weights and inputs read plus
    outputs written, with no bias, batch norm or padding.

"""A step that is a generated layer: its draft, and how its weights are packed."""

from math import prod
from typing import NamedTuple

from orchestrator.kinds.model.mlir.partition import NO_BORDER, Layer, Partition
from orchestrator.networks.graph.geometry import conv_macs, matmul_macs
from orchestrator.networks.kernels.draft import Draft, Fit, Types, in_two_axes
from orchestrator.networks.kernels.layers import conv_draft, pool_draft, product_draft
from orchestrator.networks.models import ConvGeometry, MatMulGeometry, PoolGeometry

_F32 = Types("f32", "f32", "f32")


class Packing(NamedTuple):
    """The arguments of `pack` in c/mlir.c."""

    groups: int
    filters: int
    lanes: int
    taps: int
    channels: int
    steps: tuple[int, int, int, int]

    @property
    def size_bytes(self) -> int:
        panels = self.groups * -(-self.filters // self.lanes)
        return 4 * panels * self.lanes * self.taps * self.channels


def draft_of(layer: Layer, partition: Partition) -> Draft:
    geometry = layer.geometry
    if isinstance(geometry, MatMulGeometry):
        rows, depth, columns = (
            prod(geometry.a_shape[:-1]),
            geometry.a_shape[-1],
            geometry.output_shape[-1],
        )
        rows //= batches_of(layer)
        fit = Fit(
            None, None, (1, rows) if layer.residual else None, bool(layer.bias), layer.limits, True
        )
        return product_draft(rows, depth, columns, _F32, fit)

    def sides(name: str) -> tuple[int, int]:
        whole = (
            geometry.output_shape[2:] if name != layer.image else partition.flow.shape(name)[1:-1]
        )
        (height, width), (top, left, bottom, right) = (
            in_two_axes(whole),
            partition.borders.get(name, NO_BORDER),
        )
        return height + top + bottom, width + left + right

    if isinstance(geometry, PoolGeometry):
        return pool_draft(geometry, _F32, Fit(output=sides(layer.output)))
    residual = sides(layer.residual) if layer.residual else None
    fit = Fit(
        sides(layer.image), sides(layer.output), residual, bool(layer.bias), layer.limits, True
    )
    return conv_draft(geometry, _F32, fit)


def batches_of(layer: Layer) -> int:
    """Returns how often the layer is called: once for each matrix on the right of a product."""
    return prod(layer.geometry.b_shape[:-2]) if isinstance(layer.geometry, MatMulGeometry) else 1


def packing_of(layer: Layer, draft: Draft) -> Packing:
    geometry, lanes = layer.geometry, draft.buffers["weights"].shape[-1]
    if isinstance(geometry, MatMulGeometry):
        depth, columns = geometry.a_shape[-1], geometry.output_shape[-1]
        across, down = (depth, 1) if geometry.transpose_b else (1, columns)
        return Packing(
            batches_of(layer), columns, lanes, 1, depth, (depth * columns, across, 0, down)
        )
    assert isinstance(geometry, ConvGeometry)
    filters, channels, *window = geometry.weight_shape
    groups, taps = 1 if draft.template == "depthwise" else geometry.groups, prod(window)
    steps = filters // groups * channels * taps, channels * taps, 1, taps
    return Packing(groups, filters // groups, lanes, taps, channels, steps)


def macs_of(layer: Layer) -> int:
    if isinstance(layer.geometry, PoolGeometry):
        return 0
    geometry = layer.geometry
    return conv_macs(geometry) if isinstance(geometry, ConvGeometry) else matmul_macs(geometry)

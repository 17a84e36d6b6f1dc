"""The right answer for a generated layer, in the kernel's own layouts.

This file is copied into the kernel's folder, where `layer.json` holds the window and the divisor.
"""

import json
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Layer = dict[str, Any]


def reference(output: Array, **inputs: Array) -> dict[str, Array]:
    layer = json.loads(Path(__file__).with_name("layer.json").read_bytes())
    result = _KINDS[layer["template"]](layer, output.shape, **inputs) / layer["divisor"]
    if output.dtype == np.int8:
        result = np.clip(np.rint(result), -128, 127)
    return {"output": result.reshape(output.shape)}


def _conv(layer: Layer, shape: tuple[int, ...], image: Array, weights: Array) -> Array:
    (groups, filters), depth = shape[3:], int(np.prod(image.shape[5:]))
    lanes, group_panels = weights.shape[-1] // depth, len(weights) // groups
    sums = np.zeros((len(weights), np.prod(shape[:3]), lanes))
    for (row, column), pixels in _taps(layer, shape, image):
        by_group = pixels.reshape(len(sums[0]), groups, -1).astype(float)
        for p, panel in enumerate(weights[:, row, column]):
            by_channel = panel.reshape(-1, lanes, depth).swapaxes(1, 2).reshape(-1, lanes)
            sums[p] += by_group[:, p // group_panels] @ by_channel.astype(float)
    # Where the last panel overlaps its neighbour, it is written last.
    output = np.zeros((len(sums[0]), groups, filters))
    for p, own in enumerate(sums):
        first = min(p % group_panels * lanes, filters - lanes)
        output[:, p // group_panels, first : first + lanes] = own
    return output


def _depthwise(layer: Layer, shape: tuple[int, ...], image: Array, weights: Array) -> Array:
    sums = np.zeros(shape)
    for (row, column), pixels in _taps(layer, shape, image):
        sums += pixels * weights[:, row, column].astype(float)
    return sums


def _pool(layer: Layer, shape: tuple[int, ...], image: Array) -> Array:
    window = layer["window"]
    pads = list(zip(window["pads_begin"], window["pads_end"], strict=True))

    def padded(values: Array, widths: list[tuple[int, int]], fill: float) -> Array:
        return np.pad(values, [(0, 0), *widths, (0, 0)], constant_values=fill)

    def folded(values: Array, pad: float, fold: np.ufunc, start: float) -> Array:
        # With ceil_mode, a last window may reach beyond the padding.
        beyond = [(0, stride) for stride in window["strides"]]
        result = np.full((len(values), *shape[1:3], values.shape[3]), start)
        for _, pixels in _taps(layer, shape, padded(padded(values, pads, pad), beyond, start)):
            fold(result, pixels, out=result)
        return result

    values = image.reshape(*image.shape[:3], -1).astype(float)
    if layer["pool"] == "max":
        return folded(values, -np.inf, np.maximum, -np.inf)
    counts = folded(np.ones((1, *image.shape[1:3], 1)), layer["count_include_pad"], np.add, 0.0)
    return folded(values, 0.0, np.add, 0.0) / counts


def _add(layer: Layer, shape: tuple[int, ...], operands: Array) -> Array:
    return np.asarray(operands.sum(axis=0, dtype=float))


def _taps(
    layer: Layer, shape: tuple[int, ...], image: Array
) -> Iterator[tuple[tuple[int, ...], Array]]:
    """For each place in the window, the pixel that it covers at every output position."""
    window = layer["window"]
    for tap in product(*map(range, window["kernel"])):
        rows, columns = (
            slice(at * dilation, at * dilation + (size - 1) * stride + 1, stride)
            for at, dilation, stride, size in zip(
                tap, window["dilations"], window["strides"], shape[1:3], strict=True
            )
        )
        yield tap, image[:, rows, columns]


_KINDS: dict[str, Any] = {"conv": _conv, "depthwise": _depthwise, "pool": _pool, "add": _add}

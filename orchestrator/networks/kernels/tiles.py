"""Vector widths and register tiles.

One source serves every target, so tiles are sized for the smallest register file that matters:
NEON's 32 registers of 16 bytes. A vector is at most 64 bytes, one AVX-512 register or four of NEON.
"""

from itertools import product
from typing import NamedTuple

from orchestrator.schema.base import DTYPE_BYTES, DType

_VECTOR_BYTES = 64
_REGISTER_BYTES = 16
_REGISTERS_FOR_SUMS = 24
_REGISTERS_WITH_WEIGHTS = 30
# Fewer independent sums than this leave the multiply-add units waiting for their own results.
_SUMS_IN_FLIGHT = 16
_DEPTHWISE_PIXELS = 4


class Lanes(NamedTuple):
    """Channels as whole vectors, rounded up."""

    width: int
    vectors: int
    registers: int
    """For one vector of sums."""


class Tile(NamedTuple):
    height: int
    width: int
    vectors: int


def lanes_for(channels: int, dtype: DType) -> Lanes:
    """The widest vector that needs no more padding than 8 lanes do."""
    size = DTYPE_BYTES[dtype]
    step = 4 if channels <= 4 else 8
    padded = -(-channels // step) * step
    width = min(padded & -padded, _VECTOR_BYTES // size)
    return Lanes(width, padded // width, -(-width * size // _REGISTER_BYTES))


def product_tile(height: int, width: int, lanes: Lanes) -> Tile:
    """The tile that covers the output in the fewest multiply-adds and loads."""

    def fits(tile: Tile) -> bool:
        pixels, weights = tile.height * tile.width, tile.vectors * lanes.registers
        held = weights if pixels > 1 else 0
        sums = pixels * weights
        return sums <= _REGISTERS_FOR_SUMS and sums + held <= _REGISTERS_WITH_WEIGHTS

    def cost(tile: Tile) -> tuple[int, int]:
        pixels, weights = tile.height * tile.width, tile.vectors * lanes.registers
        tiles = -(-height // tile.height) * -(-width // tile.width) * lanes.vectors // tile.vectors
        return tiles * (max(pixels * weights, _SUMS_IN_FLIGHT) + pixels + weights), tile.height

    # More pixels would each need a register for their value, and one for their address.
    sides = (range(1, min(side, 8) + 1) for side in (height, width))
    tiles = map(Tile._make, product(*sides, _divisors(lanes.vectors, _REGISTERS_FOR_SUMS)))
    return min((tile for tile in tiles if fits(tile) and tile.height * tile.width <= 8), key=cost)


def depthwise_pixels(width: int) -> int:
    tiles = -(-width // _DEPTHWISE_PIXELS)
    return -(-width // tiles)


def pool_vectors(lanes: Lanes) -> int:
    return max(_divisors(lanes.vectors, _SUMS_IN_FLIGHT // lanes.registers))


def _divisors(number: int, most: int) -> list[int]:
    return [each for each in range(1, most + 1) if number % each == 0]

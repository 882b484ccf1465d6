"""Weights as small integers and their scales."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from npu_compile.dialects.elements import Array

SHORTEST_BLOCK = 8  # With shorter blocks, the scales would take more room than is saved.
FEWEST_WEIGHTS = 256  # Fewer are not worth a job for their scales.


@dataclass(frozen=True, eq=False)
class Grid:
    """The tensor `(digits - zeros) * scales`. The three have one rank, and broadcast."""

    digits: Array  # Each is a byte, with or without a sign.
    zeros: Array
    scales: Array

    @staticmethod
    def of(digits: Array) -> "Grid":
        ones = np.ones((1,) * digits.ndim, np.float32)
        return Grid(digits if digits.dtype == np.uint8 else digits.astype(np.int8), 0 * ones, ones)

    def transposed(self, axes: tuple[int, ...] | None = None) -> "Grid":
        return Grid(*(each.transpose(axes) for each in (self.digits, self.zeros, self.scales)))

    def moved(self, move: Callable[[Array], Array]) -> "Grid":
        """`move` rearranges the elements of a tensor of the digits' shape."""
        digits = move(self.digits)

        def spread(x: Array) -> Array:
            whole = np.broadcast_to(x, self.digits.shape)
            return x.reshape([1] * digits.ndim) if x.size == 1 else move(whole)

        return Grid(digits, spread(self.zeros), spread(self.scales))


@dataclass(frozen=True, eq=False)
class Narrow:
    """A matrix as a product uses it. It sums along the rows, which come in blocks.

    Element `[k, n]` is `(digits[k, n] - zeros[k // block, n]) * scales[k // block, n] * gains[k]`.
    What would change nothing is None, and a single scale or zero stands for all.
    """

    digits: Array  # They are int8, or floats in a matrix that is not narrow at all.
    block: int
    is_4_bit: bool = False
    scales: Array | None = None
    zeros: Array | None = None
    gains: Array | None = None

    @staticmethod
    def of(grid: Grid) -> "Narrow | None":
        """There is no such form if the scales change every few rows, and differ between columns."""
        rows, scales, gains = len(grid.digits), grid.scales, None
        if _block(scales, rows) < SHORTEST_BLOCK and (scales == scales[:, :1]).all():
            scales, gains = np.ones((1, 1), scales.dtype), np.broadcast_to(scales[:, 0], rows)
        steps = [n for each in (scales, grid.zeros) if (n := _block(each, rows)) < rows]
        block = int(np.gcd.reduce(steps)) if steps else rows
        if steps and (block < SHORTEST_BLOCK or block % 2):
            return None
        shape = -(-rows // block), grid.digits.shape[1]

        def by_block(x: Array) -> Array:
            x = x[::block]
            return x[:1, :1] if (x == x[0, 0]).all() else np.broadcast_to(x, shape).copy()

        digits, zeros, is_4_bit = _centred(grid.digits, by_block(grid.zeros), block)
        kept = None if (scales == 1).all() else by_block(scales)
        return Narrow(digits, block, is_4_bit, kept, zeros, gains)


def _block(x: Array, rows: int) -> int:
    """The longest blocks of rows within which nothing changes. The last may be shorter."""
    changes = np.flatnonzero((x[1:] != x[:-1]).any(axis=1)) + 1
    return int(np.gcd.reduce(changes)) if changes.size else rows


def _centred(digits: Array, zeros: Array, block: int) -> tuple[Array, Array | None, bool]:
    """Gives signed digits of the fewest bits, and no zeros if the digits can take them in."""
    are_bytes = bool((zeros == np.round(zeros)).all() and (abs(zeros) < 256).all())
    lowest, highest, plain = int(digits.min()), int(digits.max()), digits
    if are_bytes and zeros.any():
        whole = zeros.astype(np.int16)
        plain = digits - (whole if len(whole) == 1 else whole.repeat(block, 0)[: len(digits)])
    half = 8 if highest - lowest < 16 else 128
    if are_bytes and -half <= plain.min() and plain.max() < half:
        return plain.astype(np.int8, copy=False), None, half == 8
    shift = 0 if -half <= lowest and highest < half else lowest + half
    zeros = zeros.astype(np.float32) - shift
    if are_bytes and zeros.min() >= -128 and zeros.max() < 128:
        zeros = zeros.astype(np.int8)
    return (digits - np.int16(shift)).astype(np.int8), zeros, half == 8

"""Reductions over a band of an axis that drifts from one result to the next, as in a resize.

A band repeats, or nearly: when 4 elements become 6, each 3 results move on by 2 inputs. So the
results are taken in blocks, and result p of block q reads a window of taps from input `2 * q` on.
That is an affine access. A table gives each result's weights in its block's window.
"""

from dataclasses import dataclass

import numpy as np

from npu_compile.dialects.elements import Array
from npu_compile.importers.lower.moves import padded, sliced
from npu_compile.importers.lower.reductions import extremes
from npu_compile.importers.lower.scalars import Scalar, working_type
from npu_compile.importers.lower.tensors import Body, Index, Read, Tensor, compute

_LONGEST_BLOCK = 64
_COPY_STEPS = 16  # Copying an element takes about as long as this many steps of the matrix engine.


@dataclass(frozen=True)
class Band:
    """Result i is made of the inputs `places[i]`, with `weights[i]`. A weight of 0 omits one."""

    places: Array
    weights: Array


@dataclass(frozen=True)
class _Blocks:
    count: int
    length: int  # It counts results.
    stride: int  # It counts inputs.
    first: int  # The first block's window starts at this input, which may be negative.
    taps: int

    @property
    def end(self) -> int:
        """The last block's window ends before this input."""
        return self.first + (self.count - 1) * self.stride + self.taps


def weighted_sum(x: Tensor, axis: int, band: Band) -> Tensor:
    """An input of weight 0 is left out, since an infinity times 0 would spoil the sum."""

    def body(weight: Scalar, x: Scalar, sum: Scalar) -> Scalar:
        return sum + weight * weight.compare("ne", 0).select(weight.like(x), 0)

    return _reduced(x, axis, band, Tensor.constant(0, working_type(x.dtype)), body)


def largest_within(x: Tensor, axis: int, band: Band) -> Tensor:
    def body(weight: Scalar, x: Scalar, best: Scalar) -> Scalar:
        return best.max(weight.compare("ne", 0).select(x, extremes(x.dtype)[0]))

    counted = Band(band.places, band.weights != 0)
    return _reduced(x, axis, counted, Tensor.constant(extremes(x.dtype)[0], x.dtype), body)


def _reduced(x: Tensor, axis: int, band: Band, start: Tensor, body: Body) -> Tensor:
    results, columns = np.nonzero(band.weights)
    places, size = band.places[results, columns], len(band.places)
    blocks = _best_blocks(results, places, x.shape[axis], size)
    table = np.zeros((blocks.count * blocks.length, blocks.taps), band.weights.dtype)
    taps = places - results // blocks.length * blocks.stride - blocks.first
    np.add.at(table, (results, taps), band.weights[results, columns])
    weights = Tensor.constant(table.reshape(blocks.count, blocks.length, -1), start.dtype)

    before, after = [0] * x.rank, [0] * x.rank
    before[axis], after[axis] = -blocks.first, blocks.end - x.shape[axis]
    stored, split = padded(x, before, after, 0).transposed(x.order), x.order.index(axis)
    # The loops are the axes as they are stored, with two in place of `axis`, and then the taps.
    shape = [*stored.shape[:split], blocks.count, blocks.length, *stored.shape[split + 1 :]]
    indices: list[Index] = [{n + (n > split): 1} for n in range(x.rank)]
    indices[split] = {split: blocks.stride, len(shape): 1}
    reads: list[Read] = [
        (weights, [{split: 1}, {split + 1: 1}, {len(shape): 1}]),
        (stored, indices),
    ]
    made = compute(shape, reads, body, None, [blocks.taps], start)
    merged = made.reshaped([*shape[:split], len(table), *shape[split + 2 :]])
    return sliced(Tensor.of(merged.data, made.dtype, x.order), {axis: range(size)})


def _best_blocks(results: Array, places: Array, inputs: int, size: int) -> _Blocks:
    """Short blocks take few steps but need padding. One block for all needs none."""
    slope = np.polyfit(results, places, 1)[0] if np.ptp(results) else 0

    def blocks(length: int, stride: int) -> _Blocks:
        offsets = places - results // length * stride
        return _Blocks(
            -(-size // length), length, stride, int(offsets.min()), int(np.ptp(offsets)) + 1
        )

    def cost(each: _Blocks) -> int:
        made = each.count * each.length
        copied = inputs * (each.first < 0 or each.end > inputs) + size * (made > size)
        return made * each.taps + _COPY_STEPS * copied

    lengths = range(1, min(size, _LONGEST_BLOCK))
    options = [blocks(n, max(round(n * slope), 0)) for n in lengths] + [blocks(size, 0)]
    return min(options, key=cost)

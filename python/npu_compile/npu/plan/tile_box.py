"""The elements that a tile touches, as a box that the DMA can move."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from npu_compile.nest.access import Access


@dataclass(frozen=True)
class TileBox:
    """
    A box with its own dimensions. Loops that overlap, as an output's and a window's do, share one.

    Several accesses that differ only by an offset, as a stencil's do, can share a footprint.
    """

    strides: tuple[int, ...]  # of each dimension in the buffer, finest first
    steps: tuple[tuple[int, int], ...]  # for each loop: its dimension, and how far it steps there
    shifts: tuple[tuple[int, ...], ...]  # for each access: where in the box it starts

    @staticmethod
    def of(strides: Sequence[int], sizes: Sequence[int], offsets: Sequence[int]) -> "TileBox":
        dims, count = [1], 1
        steps = [(0, 0)] * len(sizes)
        for loop in sorted(range(len(sizes)), key=lambda loop: abs(strides[loop])):
            stride = abs(strides[loop])
            if not stride or sizes[loop] == 1:
                continue
            multiple, rest = divmod(stride, dims[-1])
            if rest or multiple >= max(count, 2):
                dims.append(stride)
                multiple, count = 1, 1
            count += multiple * (sizes[loop] - 1)
            steps[loop] = (len(dims) - 1, multiple if strides[loop] > 0 else -multiple)
        shifts = tuple(_position(offset - offsets[0], dims) for offset in offsets)
        return TileBox(tuple(dims), tuple(steps), shifts)

    def bounds(self, sizes: Sequence[int]) -> tuple[list[int], list[int]]:
        """Its lowest corner, counted from the first access's start, and its extents."""
        lows = [min(column) for column in zip(*self.shifts, strict=True)]
        highs = [max(column) for column in zip(*self.shifts, strict=True)]
        for (dim, step), size in zip(self.steps, sizes, strict=True):
            (highs if step > 0 else lows)[dim] += step * (size - 1)
        return lows, [high - low + 1 for low, high in zip(lows, highs, strict=True)]

    def volume(self, sizes: Sequence[int]) -> int:
        return prod(self.bounds(sizes)[1])

    def access(self, number: int, layout: Access) -> Access:
        """Access `number` within a copy of the box, whose `layout` is in the same coordinates."""
        strides = tuple(layout.strides[dim] * step for dim, step in self.steps)
        return Access(dot(layout.strides, self.shifts[number]) + layout.offset, strides)


def dot(strides: Sequence[int], position: Sequence[int]) -> int:
    return sum(stride * index for stride, index in zip(strides, position, strict=True))


def _position(offset: int, dims: Sequence[int]) -> tuple[int, ...]:
    position = []
    for stride in reversed(dims):
        position.append((offset + stride // 2) // stride)
        offset -= position[-1] * stride
    return tuple(reversed(position))

"""The elements that a tile touches, as a box that the DMA can move."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from operator import mul

from npu_compile.nest.access import Access


@dataclass(frozen=True)
class TileBox:
    """A box has dimensions of its own. Loops whose elements overlap or adjoin share one.

    A tile of 4 x 6 outputs with a 3 x 3 window, in an image 100 wide, has four loops with strides
    (100, 1, 100, 1). Its box has two dimensions, with strides (1, 100) and extents (8, 6).
    Accesses that differ only by an offset, as a stencil's do, can share a box.
    """

    strides: tuple[int, ...]  # Each dimension has this stride in the buffer, the finest first.
    steps: tuple[tuple[int, int], ...]  # Each loop moves along a dimension, by so many places.
    shifts: tuple[tuple[int, ...], ...]  # Each access starts at this position in the box.

    @staticmethod
    def of(
        strides: Sequence[int], sizes: Sequence[int], offsets: Sequence[int], gaps: int = 0
    ) -> "TileBox":
        """The first dimension also takes in any stride of up to `gaps`, with what it skips."""
        dims, count = [1], 1
        steps = [(0, 0)] * len(sizes)
        for loop in sorted(range(len(sizes)), key=lambda loop: abs(strides[loop])):
            stride = abs(strides[loop])
            if not stride or sizes[loop] == 1:
                continue
            multiple, rest = divmod(stride, dims[-1])
            bridged = len(dims) == 1 and count < stride <= gaps
            if not bridged and (rest or multiple >= max(count, 2)):  # It steps past the end.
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
    return int(sum(map(mul, strides, position)))


def _position(offset: int, dims: Sequence[int]) -> tuple[int, ...]:
    """The nearest position that is `offset` elements away, which may have negative indices."""
    position = []
    for stride in reversed(dims):
        position.append((offset + stride // 2) // stride)
        offset -= position[-1] * stride
    return tuple(reversed(position))

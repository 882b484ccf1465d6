"""The interpreter's memory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from operator import mul

import numpy as np

from npu_compile.reference.values import Data, Doubts, Value, simplest, some, varies


@dataclass(frozen=True)
class Buffer:
    """A memref: a strided view of flat memory, which other buffers may share."""

    data: Data
    # They are an array like `data`, unless the buffer is only read. In a view of bytes as wider
    # elements, they have a second axis for each element's bytes.
    doubts: Doubts
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0

    @staticmethod
    def viewing(value: Value) -> "Buffer":
        """For reading only."""
        flat = value.moved(np.ravel)
        return Buffer(flat.data, flat.doubts, value.shape, row_major(value.shape))

    @staticmethod
    def holding(value: Value) -> "Buffer":
        """New memory with a copy of the value."""
        data, doubts = np.array(value.data, order="C"), np.zeros(value.shape, np.uint32)
        if some(value.doubts):
            doubts[...] = value.doubts
        return Buffer(data.reshape(-1), doubts.reshape(-1), value.shape, row_major(value.shape))

    def places(self, indices: Sequence[Data] | None = None) -> Data:
        """Where in the memory these elements are, or else all of them."""
        if indices is None:
            indices = np.indices(self.shape, sparse=True)
        return sum(map(mul, indices, self.strides), self.offset)

    def read(self, places: Data = None) -> Value:
        places = self.places() if places is None else places
        if varies(doubts := self.doubts):
            found = doubts[places]
            doubts = simplest(np.bitwise_or.reduce(found, -1) if doubts.ndim > 1 else found)
        return Value(np.asarray(self.data[places], self.data.dtype), doubts)

    def write(self, places: Data, value: Value) -> None:
        self.data[places] = value.data[()]
        by_byte = self.doubts.ndim > 1
        self.doubts[places] = np.expand_dims(value.doubts, -1) if by_byte else value.doubts

    def frozen(self) -> Value:
        """The contents of a buffer from `holding`, to which nothing will write again."""
        doubts = simplest(self.doubts.reshape(self.shape))
        return Value(self.data.reshape(self.shape), doubts)

    def reshaped(self, shape: Sequence[int]) -> "Buffer":
        """Any view that merges or splits axes has the strides of its first step along each."""
        if 0 in shape:
            return replace(self, shape=tuple(shape), strides=row_major(shape))
        count = prod(shape)
        firsts = [np.unravel_index(step % count, self.shape) for step in row_major(shape)]
        strides = tuple(int(self.places(first)) - self.offset for first in firsts)
        return replace(self, shape=tuple(shape), strides=strides)


def row_major(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(prod(shape[axis + 1 :]) for axis in range(len(shape)))


def contents(source: Value | Buffer) -> Value:
    return source.read() if isinstance(source, Buffer) else source

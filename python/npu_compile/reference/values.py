"""What flows between the interpreter's operations: values, buffers, and doubts about elements."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from torch_mlir import ir

# A NumPy array or scalar. Python's own integers stand in for scalars wider than 64 bits.
Data = Any

# Each element has a set of doubts, as the bits of a uint32, and a result inherits its operands'.
# The lowest bits say in which formats an element may have been rounded otherwise than the source's
# order gives. Each bit above them stands for an operation that left the element undefined.
# One number stands for all elements where they agree, which makes the usual 0 cost nothing.
Doubts = Any

FLOATS: dict[str, np.dtype[Any]] = {
    "f64": np.dtype(np.float64),
    "f32": np.dtype(np.float32),
    "f16": np.dtype(np.float16),
    "bf16": np.dtype(ml_dtypes.bfloat16),
}
LOOSE = {name: 1 << bit for bit, name in enumerate(FLOATS)}
ANY_LOOSE = sum(LOOSE.values())
UNDEFINED = 0xFFFF_FFFF ^ ANY_LOOSE


class Value(NamedTuple):
    """A scalar, a vector or a tensor. Nothing ever writes to its arrays.

    In the body of a linalg operation, one value holds a scalar for each of many iterations. Those
    are its lanes, and they broadcast as NumPy's arrays do.
    """

    data: Data
    doubts: Doubts = 0

    @property
    def shape(self) -> tuple[int, ...]:
        return np.shape(self.data)

    @property
    def number(self) -> int:
        """An index, as a Python integer."""
        return int(self.data.view(np.int64))

    def moved(self, move: Callable[[Data], Data]) -> "Value":
        """Rearranges the elements, and their doubts with them."""
        if not np.ndim(self.doubts):
            return Value(move(self.data), self.doubts)
        doubts = move(np.broadcast_to(self.doubts, self.shape))
        return Value(move(self.data), simplest(doubts))

    def doubted(self, doubts: Doubts) -> "Value":
        data = self.data
        if np.ndim(doubts):
            data = np.broadcast_to(data, np.broadcast_shapes(self.shape, doubts.shape))
        return Value(data, self.doubts | doubts)


def joined(values: Sequence[Value], join: Callable[..., Data]) -> Value:
    """Makes one value from the elements of several, as `np.stack` or `np.where` does."""
    data, first = join(*(value.data for value in values)), values[0].doubts
    if all(not np.ndim(value.doubts) and value.doubts == first for value in values):
        return Value(data, first)
    doubts = (np.broadcast_to(np.uint32(value.doubts), value.shape) for value in values)
    return Value(data, simplest(join(*doubts)))


def chosen(condition: Value, if_true: Value, if_false: Value) -> Value:
    """An operand that is not chosen passes on no doubts."""
    either = joined([if_true, if_false], lambda a, b: np.where(condition.data, a, b))
    return either.doubted(condition.doubts)


def simplest(doubts: Doubts) -> Doubts:
    """One number, if all elements have the same doubts."""
    if not doubts.size:
        return 0
    first = int(doubts.flat[0])
    return first if (doubts == first).all() else doubts


def any_of(doubts: Doubts) -> int:
    return int(np.bitwise_or.reduce(doubts, axis=None))


def index(number: Data) -> Value:
    return Value(np.asarray(number, np.int64).view(np.uint64))


def element_of(kind: ir.Type) -> ir.Type:
    return kind.element_type if isinstance(kind, ir.ShapedType) else kind


def dtype_of(kind: ir.Type) -> np.dtype[Any]:
    """How the interpreter holds the elements of a type. An integer is held as unsigned bits."""
    element = element_of(kind)
    if isinstance(element, ir.IndexType | ir.IntegerType):
        return Integers.of(element).dtype
    if isinstance(element, ir.ComplexType):
        part = dtype_of(element.element_type)
        return np.dtype(f"{'c' if part.itemsize > 2 else 'V'}{2 * part.itemsize}")
    return FLOATS.get(str(element)) or np.dtype(f"V{bytes_for(ir.FloatType(element).width)}")


def bytes_for(bits: int) -> int:
    return max(1, (1 << (bits - 1).bit_length()) // 8)


class Integers:
    """The integers of one width, which wrap around."""

    def __init__(self, bits: int) -> None:
        self.bits, self.ones, self.sign = bits, (1 << bits) - 1, 1 << bits - 1
        self.dtype = np.dtype(object if bits > 64 else f"u{bytes_for(bits)}")
        self._signed = np.dtype(object if bits > 64 else f"i{bytes_for(bits)}")
        self._fills_its_dtype = bits in (8, 16, 32, 64)

    @staticmethod
    def of(kind: ir.Type) -> "Integers":
        """An index has 64 bits here, so that a device that loses some of them is found out."""
        element = element_of(kind)
        return Integers(64 if isinstance(element, ir.IndexType) else element.width)

    def wrapped(self, numbers: Data) -> Data:
        """The low bits of any integers."""
        numbers = np.asarray(numbers, object if isinstance(numbers, int) else None)
        if numbers.dtype.hasobject or self.dtype.hasobject:
            return np.asarray(numbers.astype(object) & self.ones, self.dtype)
        bits = numbers.astype(self.dtype, copy=False)
        return bits if self._fills_its_dtype else bits & self.ones

    def signed(self, bits: Data) -> Data:
        if self._fills_its_dtype:
            return bits.view(self._signed)
        extended = np.asarray((bits ^ self.sign) - self.sign, self.dtype)
        return extended.view(self._signed)


@dataclass(frozen=True)
class Buffer:
    """A memref: a strided view of flat memory, which other buffers may share."""

    data: Data
    doubts: Doubts  # It is an array like `data`, unless the buffer is only read.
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
        if np.any(value.doubts):
            doubts[...] = value.doubts
        return Buffer(data.reshape(-1), doubts.reshape(-1), value.shape, row_major(value.shape))

    def places(self, indices: Sequence[Data] | None = None) -> Data:
        """Where in the memory these elements are, or else all of them."""
        if indices is None:
            indices = np.indices(self.shape, sparse=True)
        return sum((at * step for at, step in zip(indices, self.strides, strict=True)), self.offset)

    def read(self, places: Data = None) -> Value:
        places = self.places() if places is None else places
        doubts = simplest(self.doubts[places]) if np.ndim(self.doubts) else self.doubts
        return Value(np.asarray(self.data[places], self.data.dtype), doubts)

    def write(self, places: Data, value: Value) -> None:
        self.data[places] = np.asarray(value.data, self.data.dtype)[()]
        self.doubts[places] = value.doubts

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

"""What flows between the interpreter's operations: values, and doubts about their elements."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from torch_mlir import ir

# A NumPy array or scalar. Integers wider than 64 bits are Python's own, in arrays of objects.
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
        return self.data.shape  # type: ignore[no-any-return]

    @property
    def number(self) -> int:
        """An index, as a Python integer."""
        bits = int(self.data)
        return bits - (bits >> 63 << 64)

    def moved(self, move: Callable[[Data], Data]) -> "Value":
        """Rearranges the elements, and their doubts with them."""
        data = np.asarray(move(self.data), self.data.dtype)
        if not varies(self.doubts):
            return Value(data, self.doubts)
        return Value(data, simplest(move(np.broadcast_to(self.doubts, self.shape))))

    def doubted(self, doubts: Doubts) -> "Value":
        if not varies(doubts):
            return Value(self.data, self.doubts | doubts) if doubts else self
        data = np.broadcast_to(self.data, np.broadcast_shapes(self.shape, doubts.shape))
        return Value(data, self.doubts | doubts)


def varies(data: Data) -> bool:
    """Whether it has axes. This and `some` are many times quicker on scalars than NumPy's own."""
    return isinstance(data, np.ndarray) and data.ndim > 0


def some(data: Data) -> bool:
    return bool(data.any() if varies(data) else data)


def joined(values: Sequence[Value], join: Callable[..., Data]) -> Value:
    """Makes one value from the elements of several, as `np.stack` or `np.where` does."""
    data, first = join(*(value.data for value in values)), values[0].doubts
    if all(not varies(value.doubts) and value.doubts == first for value in values):
        return Value(data, first)
    doubts = (np.broadcast_to(np.uint32(value.doubts), value.shape) for value in values)
    return Value(data, simplest(join(*doubts)))


def chosen(condition: Value, if_true: Value, if_false: Value) -> Value:
    """An operand that is not chosen passes on no doubts."""
    if not varies(condition.data):
        return (if_true if condition.data else if_false).doubted(condition.doubts)
    either = joined([if_true, if_false], lambda a, b: np.where(condition.data, a, b))
    return either.doubted(condition.doubts)


def simplest(doubts: Doubts) -> Doubts:
    """One number, if all elements have the same doubts."""
    if not varies(doubts):
        return int(doubts)
    if not doubts.size:
        return 0
    first = int(doubts.flat[0])
    return first if (doubts == first).all() else doubts


def doubts_of(values: Sequence[Value]) -> Doubts:
    doubts = 0
    for value in values:
        doubts = doubts | value.doubts
    return doubts


def any_of(doubts: Doubts) -> int:
    return int(np.bitwise_or.reduce(doubts, axis=None))


def index(number: Data) -> Value:
    if isinstance(number, int):
        return Value(np.uint64(number % 2**64))
    return Value(np.asarray(number, np.int64).view(np.uint64))


def element_of(kind: ir.Type) -> ir.Type:
    return kind.element_type if isinstance(kind, ir.ShapedType) else kind


def vector_shape(kind: ir.Type) -> list[int]:
    """A buffer of vectors has their axes after its own."""
    return list(kind.shape) if isinstance(kind, ir.VectorType) else []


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
        if isinstance(numbers, int):
            return np.asarray(numbers & self.ones, self.dtype)
        if self._fills_its_dtype and numbers.dtype is self.dtype:
            return numbers
        if numbers.dtype.hasobject or self.dtype.hasobject:
            return np.asarray(numbers.astype(object) & self.ones, self.dtype)
        bits = numbers.astype(self.dtype, copy=False)
        return bits if self._fills_its_dtype else bits & self.ones

    def signed(self, bits: Data) -> Data:
        if self._fills_its_dtype:
            return bits.view(self._signed)
        extended = np.asarray((bits ^ self.sign) - self.sign, self.dtype)
        return extended.view(self._signed)

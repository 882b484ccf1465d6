"""The numbers and arrays on which a kernel runs as Python. This is the compiler's oracle."""

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from npu_compile.lang.types import (
    FLOAT,
    INT,
    ArrayType,
    Scalar,
    adapts,
    common,
    f64,
    float_for,
    i32,
    i64,
    type_of,
)
from npu_compile.support.errors import CompileError

Binary = Callable[[Any, Any], Any]


def stored(value: Any, kind: Scalar) -> Any:
    """The Python number that an element of this type holds, once `value` is assigned to it."""
    if isinstance(value, Number):
        value = value.value
    elif isinstance(value, np.generic | np.ndarray) and not value.ndim:
        value = value.item()
    elif not isinstance(value, int | float):
        raise CompileError(f"{kind} holds a number, not a {type(value).__name__}")
    if kind.kind == "b":
        return bool(value)
    if kind.kind == "f":
        return float(kind.dtype.type(value))
    low = kind.range[0]
    return (int(value) - low & (1 << kind.bits) - 1) + low


def converted(value: Any, kind: Scalar) -> Any:
    held = stored(value, kind)
    return held if kind.weak else Number(held, kind.widened)


def _meeting(a: Any, b: Any) -> tuple[Any, Any, Scalar]:
    """Two operands as Python's numbers, and the type of their sum."""
    a, b = typed(a), typed(b)
    if not isinstance(a, Number):
        b, a, kind = _meeting(b, a)
        return a, b, kind
    if isinstance(b, Number):
        if a.type is b.type:
            return a.value, b.value, a.type
        kind = common(a.type, b.type)
        return stored(a, kind), stored(b, kind), kind
    kind = common(a.type, FLOAT if isinstance(b, float) else INT)
    if kind.kind == "f":
        return stored(a, kind), stored(b, kind), kind
    return a.value, b, kind if adapts(b, b, kind) else i64


def _arithmetic(on_integers: Binary, on_floats: Binary | None = None) -> Binary:
    def apply(a: Any, b: Any) -> Any:
        a, b, kind = _meeting(a, b)
        compute = on_floats if on_floats and kind.kind == "f" else on_integers
        return Number(stored(compute(a, b), kind), kind)

    return apply


def _comparison(holds: Binary) -> Binary:
    def apply(a: Any, b: Any) -> bool:
        x, y, kind = _meeting(a, b)
        return bool(holds(x, y) if kind.kind == "f" else holds(int(a), int(b)))

    return apply


def _shift(shifted: Binary) -> Binary:
    def apply(a: Any, b: Any) -> Any:
        a, b, kind = _meeting(a, b)
        if not 0 <= b < kind.bits:
            raise CompileError(f"{kind} cannot be shifted by {b} bits")
        return Number(stored(shifted(a, b), kind), kind)

    return apply


def _quotient(a: Any, b: Any) -> "Number":
    kind = float_for(_meeting(a, b)[2])
    return Number(stored(np.divide(stored(a, kind), stored(b, kind)), kind), kind)


def _both_ways(apply: Binary) -> tuple[Binary, Binary]:
    return apply, lambda b, a: apply(a, b)


class Number:
    """A Python number with a type, to which every result is wrapped or rounded."""

    __slots__ = ("type", "value")

    def __init__(self, value: Any, kind: Scalar) -> None:
        self.value, self.type = value, kind

    __add__, __radd__ = _both_ways(_arithmetic(operator.add))
    __sub__, __rsub__ = _both_ways(_arithmetic(operator.sub))
    __mul__, __rmul__ = _both_ways(_arithmetic(operator.mul))
    __truediv__, __rtruediv__ = _both_ways(_quotient)
    __floordiv__, __rfloordiv__ = _both_ways(_arithmetic(operator.floordiv))
    __mod__, __rmod__ = _both_ways(_arithmetic(operator.mod))
    __pow__, __rpow__ = _both_ways(_arithmetic(operator.pow, np.power))
    __and__, __rand__ = _both_ways(_arithmetic(operator.and_))
    __or__, __ror__ = _both_ways(_arithmetic(operator.or_))
    __xor__, __rxor__ = _both_ways(_arithmetic(operator.xor))
    __lshift__, __rlshift__ = _both_ways(_shift(operator.lshift))
    __rshift__, __rrshift__ = _both_ways(_shift(operator.rshift))
    __lt__, __gt__ = _both_ways(_comparison(operator.lt))
    __le__, __ge__ = _both_ways(_comparison(operator.le))
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)

    def __neg__(self) -> Any:
        return converted(-self.value, self.type)

    def __pos__(self) -> "Number":
        return self

    def __abs__(self) -> Any:
        return converted(abs(self.value), self.type)

    def __invert__(self) -> Any:
        return converted(~self.value, self.type)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __float__(self) -> float:
        return float(self.value)

    def __int__(self) -> int:
        return int(self.value)

    def __index__(self) -> int:
        return operator.index(self.value)

    def __floor__(self) -> Any:
        return self._whole(math.floor)

    def __ceil__(self) -> Any:
        return self._whole(math.ceil)

    def __trunc__(self) -> Any:
        return self._whole(math.trunc)

    def __round__(self) -> Any:
        return self._whole(round)

    def __repr__(self) -> str:
        return f"{self.type}({self.value})"

    def __array_ufunc__(self, ufunc: np.ufunc, _: str, *operands: Any) -> Any:
        from npu_compile.lang.functions import UFUNCS

        return UFUNCS[ufunc](*map(typed, operands)) if ufunc in UFUNCS else NotImplemented

    def _whole(self, rounded: Callable[[float], int]) -> Any:
        if self.type.kind != "f":
            return self
        return converted(rounded(self.value), i64 if self.type is f64 else i32)


class Array:
    """Reads and writes the elements of a NumPy array as `Number`s."""

    def __init__(self, data: np.ndarray[Any, Any], element: Scalar) -> None:
        self.data, self.dtype, self.shape = data, element, data.shape

    @property
    def type(self) -> ArrayType:
        return ArrayType(self.dtype, self.shape)

    def __len__(self) -> int:
        return len(self.data)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        found = self.data[_indices(index)]
        if isinstance(found, np.ndarray):
            return Array(found, self.dtype)
        return converted(found, self.dtype)

    def __setitem__(self, index: Any, value: Any) -> None:
        self.data[_indices(index)] = stored(value, self.dtype)


def _indices(index: Any) -> tuple[int, ...]:
    indices = index if isinstance(index, tuple) else (index,)
    if any(isinstance(each, Number) and each.value < 0 for each in indices):
        raise IndexError(f"the index {index} is negative")
    return tuple(map(operator.index, indices))


def typed(value: Any) -> Any:
    """NumPy's numbers and arrays compute as the kernel's own do. Its default types, which
    `np.sqrt(2)` has, count as Python's."""
    if isinstance(value, np.int64 | np.float64):
        return value.item()
    if isinstance(value, np.ndarray) and value.ndim:
        return Array(value, type_of(value.dtype))
    if isinstance(value, np.generic | np.ndarray):
        return converted(value, type_of(value.dtype))
    return value


def untyped(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return tuple(map(untyped, value))
    if isinstance(value, Number):
        return value.type.dtype.type(value.value)
    return value.data if isinstance(value, Array) else value


def extreme(pick: Binary, on_floats: Binary) -> Callable[..., Any]:
    """`min` or `max`, whose result has the type of a sum, and is a NaN if an operand is."""
    of_two = _arithmetic(pick, on_floats)

    def apply(*values: Any) -> Any:
        best, *others = values if len(values) > 1 else values[0]
        for other in others:
            has_a_type = isinstance(best, Number) or isinstance(other, Number)
            best = of_two(best, other) if has_a_type else pick(best, other)
        return best

    return apply

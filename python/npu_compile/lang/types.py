"""The types of numbers and arrays, and the type in which two numbers meet."""

from dataclasses import dataclass
from functools import cache, cached_property
from numbers import Integral
from typing import Any, Literal

import ml_dtypes
import numpy as np

from npu_compile.kernel.formats import FORMATS
from npu_compile.support.errors import CompileError


@dataclass(frozen=True)
class Scalar:
    """`i8[4, 4]` is an array's type, and `i8(x)` converts a number."""

    name: str
    kind: Literal["i", "u", "f", "b"]
    bits: int
    weak: bool = False  # It is one of Python's own numbers, which adapt to what they meet.

    def __getitem__(self, shape: Any) -> "ArrayType":
        sizes = shape if isinstance(shape, tuple) else (shape,)
        if not all(isinstance(size, Integral) and int(size) > 0 for size in sizes):
            raise CompileError(f"an array's sizes are whole numbers above 0, not {shape!r}")
        return ArrayType(self, tuple(map(int, sizes)))

    def __call__(self, value: Any) -> Any:
        from npu_compile.lang.plain import converted

        return converted(value, self)

    def __repr__(self) -> str:
        return self.name

    @cached_property
    def range(self) -> tuple[int, int]:
        low = -(1 << self.bits - 1) if self.kind == "i" else 0
        return low, low + (1 << self.bits) - 1

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        if self.kind == "b" or self.name == "bf16":
            return np.dtype(bool if self.kind == "b" else ml_dtypes.bfloat16)
        return np.dtype(f"{self.kind}{1 << max(0, (self.bits - 1).bit_length() - 3)}")

    @cached_property
    def widened(self) -> "Scalar":
        """As in C, a narrow integer is read as a wider one that holds all its values."""
        if self.kind in "fb" or self.bits in (32, 64):
            return self
        return i32 if self.bits < 32 else i64

    @cached_property
    def whole_numbers(self) -> "Scalar":
        """The widest type of integers that this float holds exactly."""
        return signed(FORMATS["f64" if self.weak else self.name].precision + 1)

    def holds(self, low: int, high: int) -> bool:
        return self.range[0] <= low and high <= self.range[1]


@dataclass(frozen=True)
class ArrayType:
    element: Scalar
    shape: tuple[int, ...]

    def __repr__(self) -> str:
        return f"{self.element}[{', '.join(map(str, self.shape))}]"


@cache
def signed(bits: int) -> Scalar:
    """The type of signed integers of 2 to 64 bits."""
    return Scalar(f"i{_checked(bits)}", "i", bits)


@cache
def unsigned(bits: int) -> Scalar:
    """The type of unsigned integers of 2 to 64 bits."""
    return Scalar(f"u{_checked(bits)}", "u", bits)


def _checked(bits: int) -> int:
    if not isinstance(bits, int) or not 2 <= bits <= 64:
        raise CompileError(f"an integer has 2 to 64 bits, not {bits!r}")
    return bits


i4, i8, i16, i32, i64 = map(signed, (4, 8, 16, 32, 64))
u4, u8, u16, u32, u64 = map(unsigned, (4, 8, 16, 32, 64))
f16, f32, f64 = (Scalar(f"f{bits}", "f", bits) for bits in (16, 32, 64))
bf16 = Scalar("bf16", "f", 16)
boolean = Scalar("boolean", "b", 1, weak=True)

# These hold Python's numbers. An int takes the narrower one in which its values fit.
INT, LONG = Scalar("int", "i", 32, weak=True), Scalar("int", "i", 64, weak=True)
FLOAT = Scalar("float", "f", 64, weak=True)

_BY_DTYPE = {
    each.dtype: each
    for each in (i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64, boolean)
}


def type_of(dtype: np.dtype[Any]) -> Scalar:
    if dtype not in _BY_DTYPE:
        raise CompileError(f"a kernel has no numbers of type {dtype}")
    return _BY_DTYPE[dtype]


def common(a: Scalar, b: Scalar) -> Scalar:
    """The type of `a + b`, where at least one is not weak."""
    if a is b:
        return a
    typed = [each for each in (a, b) if not each.weak]
    if "f" not in (a.kind, b.kind):
        return max(typed, key=lambda each: (each.bits, each.kind == "u"))
    floats = {each for each in typed if each.kind == "f"}
    if not floats:
        return float_for(typed[0])
    return f32 if floats == {f16, bf16} else max(floats, key=lambda each: each.bits)


def float_for(kind: Scalar) -> Scalar:
    """The type of a quotient or a root of such numbers."""
    return kind if kind.kind == "f" else FLOAT if kind.weak else f32 if kind.bits <= 32 else f64


def adapts(low: int, high: int, kind: Scalar) -> bool:
    """Whether these ints take the type of an integer that they meet. Others count as i64."""
    return kind.bits > 32 or (i32.range[0] <= low and high <= kind.range[1])

"""TFLite's way to take integers from one scale to another, which every importer shares.

The bodies and the split into generics are those that released NPUs were made for. Another form of
the same arithmetic might not fit their PEs.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from torch_mlir import ir
from torch_mlir.dialects import arith

from npu_compile.dialects.elements import Array
from npu_compile.importers.lower.scalars import Scalar, UnsupportedError, element_type
from npu_compile.importers.lower.tables import each
from npu_compile.importers.lower.tensors import Tensor

I32, I64 = np.dtype(np.int32), np.dtype(np.int64)
HEADROOM = 20  # A sum of 8-bit terms is computed with so many more bits.


def left(x: Scalar, bits: Scalar | int) -> Scalar:
    return x.apply(None, "arith.shli", None, bits)


def right(x: Scalar, bits: Scalar | int) -> Scalar:
    return x.apply(None, "arith.shrsi", "arith.shrui", bits)


class Ratio(NamedTuple):
    """It stands for `multiplier * 2**(exponent - 31)`."""

    multiplier: int
    exponent: int

    @staticmethod
    def of(real: Any) -> "Ratio":
        if not abs(real) < 2**31:
            raise UnsupportedError("the scales of its tensors are missing, or too far apart")
        fraction, exponent = math.frexp(real)
        multiplier = int(round_away(fraction * 2**31))
        if multiplier == 2**31:
            multiplier, exponent = 2**30, exponent + 1
        return Ratio(multiplier, exponent) if exponent >= -31 else Ratio(0, 0)

    @property
    def in_16_bits(self) -> int:
        return min((self.multiplier + 2**15) >> 16, 2**15 - 1)

    def apply(self, x: Scalar) -> Scalar:
        return rounded_twice(x, x.like(self.multiplier), x.like(31 - self.exponent))


def round_away(x: ArrayLike) -> Array:
    """Rounds as C does."""
    wide = np.asarray(x, np.float64)
    return np.asarray(np.trunc(wide + np.copysign(0.5, wide)))


def resized(x: Scalar, element: ir.Type) -> ir.Value:
    """Converts to a type that NumPy may lack, as it does i48."""
    if x.value.type == element:
        return x.value
    if x.value.type.width > element.width:
        return arith.trunci(element, x.value)
    return (arith.extui if x.dtype.kind == "u" else arith.extsi)(element, x.value)


def _nudged_product(x: Scalar, multiplier: Scalar, shift: Scalar) -> Scalar:
    product = Scalar(resized(x, element_type(I64)), I64) * multiplier
    return product + left(product.like(1), shift).apply(None, "arith.shrui", None, 1)


def rounded_once(x: Scalar, multiplier: Scalar, shift: Scalar) -> Scalar:
    """x * multiplier / 2**shift. A half rounds up."""
    return right(_nudged_product(x, multiplier, shift), shift).to(I32)


def rounded_twice(x: Scalar, multiplier: Scalar, shift: Scalar) -> Scalar:
    """Micro rounds after 31 bits of the shift, and again after the rest. One addend does both."""
    bits, total = shift.to(I32), _nudged_product(x, multiplier, shift)
    both = x.compare("ge", 0).select(total.like(2**30), -(2**30)) + total
    return right(bits.compare("gt", 31).select(both, total), shift).to(I32)


def saturated(x: Scalar, dtype: np.dtype[Any], zero: int = 0) -> Scalar:
    x = x + zero if zero else x
    if dtype.itemsize >= x.dtype.itemsize:
        return x.to(dtype)
    return x.max(np.iinfo(dtype).min).min(np.iinfo(dtype).max).to(dtype)


def rescaled(x: Tensor, ratios: ArrayLike, dtype: np.dtype[Any], zero: int = 0) -> Tensor:
    """The ratios broadcast against `x`. Wide sums take 16 bits of them."""
    parts = [Ratio.of(real) for real in np.ravel(ratios)]
    is_wide = x.dtype == I64
    multipliers = [part.in_16_bits if is_wide else part.multiplier for part in parts]
    shifts = [(15 if is_wide else 31) - part.exponent for part in parts]
    if min(shifts) < 0:
        raise UnsupportedError("the scales of its tensors are too far apart")
    shape = np.shape(ratios) if len(parts) > 1 else ()
    tables = (
        Tensor.constant(multipliers, I32).reshaped(shape),
        Tensor.constant(shifts, np.uint8).reshaped(shape),
    )
    scale = rounded_once if is_wide else rounded_twice
    return each(lambda *operands: saturated(scale(*operands), dtype, zero), x, *tables)


def widened(x: Tensor, zero: int, bits: int = 0, ratio: Any = 1) -> Tensor:
    """`(x - zero) * 2**bits * ratio`, in 32 bits."""
    if ratio == 0.5 and bits:
        bits, ratio = bits - 1, 1
    wide = each(lambda n: left(n.to(I32) - zero if zero else n.to(I32), bits), x)
    return wide if ratio == 1 else rescaled(wide, ratio, I32)

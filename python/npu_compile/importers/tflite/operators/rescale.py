"""Takes integers from one scale to another, and applies fused activations.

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
from npu_compile.importers.lower.tensors import Tensor
from npu_compile.importers.network import is_float
from npu_compile.importers.tflite.model import Operand, Operator
from npu_compile.importers.tflite.operators.fixed_point import left, right
from npu_compile.importers.tflite.operators.values import I32, I64, Value, each

Limits = tuple[float, float]
RELU, RELU_N1_TO_1, RELU6 = (0.0, math.inf), (-1.0, 1.0), (0.0, 6.0)

# Both of TFLite's interpreters ignore the other fused activations, TANH and SIGN_BIT.
_FUSED = {1: RELU, 2: RELU_N1_TO_1, 3: RELU6}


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


def stored_as(x: Scalar, result: Operand) -> Scalar:
    return saturated(x, result.dtype, result.zero)


def rescaled(x: Tensor, ratios: ArrayLike, dtype: np.dtype[Any], zero: int = 0) -> Tensor:
    """There is one ratio, or one for each index of the last axis. Wide sums take 16 bits of it."""
    parts = [Ratio.of(real) for real in np.ravel(ratios)]
    is_wide = x.dtype == I64
    multipliers = [part.in_16_bits if is_wide else part.multiplier for part in parts]
    shifts = [(15 if is_wide else 31) - part.exponent for part in parts]
    if min(shifts) < 0:
        raise UnsupportedError("the scales of its tensors are too far apart")
    shape = [len(parts)] if len(parts) > 1 else []
    tables = (
        Tensor.constant(multipliers, I32).reshaped(shape),
        Tensor.constant(shifts, np.uint8).reshaped(shape),
    )
    scale = rounded_once if is_wide else rounded_twice
    return each(lambda *operands: saturated(scale(*operands), dtype, zero), x, *tables)


def requantised(x: Value, ratio: Any, result: Operand) -> Tensor:
    return each(lambda n: stored_as(Ratio.of(ratio).apply(x.centred(n)), result), x)


def clamped(x: Tensor, limits: Limits, declared: Operand) -> Tensor:
    """The limits are real numbers. Nothing is built for one that the type already keeps."""
    low, high = limits
    lowest, highest = -math.inf, math.inf
    if not is_float(x.dtype):
        lowest, highest = np.iinfo(x.dtype).min, np.iinfo(x.dtype).max
        steps = round_away(np.array(limits, np.float32) / np.float32(declared.scale or 1))
        low, high = (int(min(max(n + declared.zero, lowest), highest)) for n in steps.tolist())
    if (low, high) == (lowest, highest):
        return x
    if high == highest:
        return each(lambda x: x.max(low), x)
    return each(lambda x: x.min(high).max(low) if is_float(x.dtype) else x.max(low).min(high), x)


def activated(x: Tensor, op: Operator) -> Tensor:
    limits = _FUSED.get(op.options["FusedActivationFunction"])
    return clamped(x, limits, op.output) if limits else x

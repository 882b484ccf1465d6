"""Quantised sums, products and means, in the integer bodies that TFLite's layers have.

`scales` and `zeros` have an entry for each operand, and then the result's.
"""

import math
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from npu_compile.importers.lower.pointwise import Lowering
from npu_compile.importers.lower.reductions import reduced
from npu_compile.importers.lower.rescale import HEADROOM, I32, rescaled, right, saturated, widened
from npu_compile.importers.lower.scalars import Scalar
from npu_compile.importers.lower.tables import each
from npu_compile.importers.lower.tensors import Body, Tensor, compute
from npu_compile.importers.lower.windows import slides, with_borders
from npu_compile.importers.network import Kind

Scales = Sequence[float]
Zeros = Sequence[int]
RESIDUAL_STEPS = 2**12  # A contraction that is added to bytes keeps so many parts of a step.


def fixed_point(x: Scalar, top: int) -> Scalar:
    """An f32 in units of 2**(top - 150), from its bits alone, and right to within one unit.

    A float is its 24-bit mantissa times 2**(exponent - 150). One whose exponent is above `top`
    gives its mantissa, which is at least 2**23.
    """
    bits = x.bits_as(I32)
    exponent = right(bits, 23) & bits.like(255)
    mantissa = (bits & bits.like(2**23 - 1)) | bits.like(2**23)
    return right(mantissa, (bits.like(top) - exponent).max(0).min(31)) ^ right(bits, 31)


def _from_float(result: Kind, x: Tensor, *, scale: float, zero: int) -> Tensor:
    top = 127 + 8 + math.ceil(math.log2(scale))  # From here on, every float saturates.
    fixed = each(lambda x: fixed_point(x, top), x)
    return rescaled(fixed, 2.0 ** (top - 150) / scale, result.dtype, zero)


def _rescale(result: Kind, x: Tensor, *, scales: Scales, zeros: Zeros) -> Tensor:
    return rescaled(widened(x, zeros[0]), scales[0] / scales[1], result.dtype, zeros[1])


def _widen(result: Kind, x: Tensor, *, ratio: float, zero: int) -> Tensor:
    """Gives 32 bits without a zero point. From a byte, a power of two takes only a shift."""
    if x.dtype == I32:
        return rescaled(x, ratio, I32)
    bits = max(math.ceil(math.log2(ratio)), 0)
    return widened(x, zero, bits, ratio / 2**bits)


def _sum(body: Body, result: Kind, a: Tensor, b: Tensor, *, scales: Scales, zeros: Zeros) -> Tensor:
    """A term of 32 bits has no zero point, and the other is brought to its scale."""
    terms = list(zip((a, b), scales, zeros))
    if [x.dtype for x in (a, b)].count(I32) == 1 and scales[a.dtype != I32] == scales[
        2
    ] / RESIDUAL_STEPS:
        return _residual(body, result, a, b, scales=scales, zeros=zeros)
    common = next((s for x, s, _ in terms if x.dtype == I32), 2 * max(scales[:2]) / 2**HEADROOM)
    wide = [
        x if x.dtype == I32 else widened(x, zero, HEADROOM, scale / common / 2**HEADROOM)
        for x, scale, zero in terms
    ]
    return rescaled(each(body, *wide), common / scales[2], result.dtype, zeros[2])


def _residual(
    body: Body, result: Kind, a: Tensor, b: Tensor, *, scales: Scales, zeros: Zeros
) -> Tensor:
    """The wide term counts fractions of the result's steps, so a shift ends the sum.

    The byte needs only a narrow multiplier, and so the sum fits in its contraction's epilogue.
    """
    place = int(a.dtype == I32)  # The byte is this term.
    factor = round(scales[place] / scales[2] * RESIDUAL_STEPS)
    sign = -1 if place and body is Scalar.__sub__ else 1
    offset = zeros[2] * RESIDUAL_STEPS + RESIDUAL_STEPS // 2 - sign * zeros[place] * factor

    def total(*terms: Scalar) -> Scalar:
        wide = [x.to(I32) * factor if n == place else x for n, x in enumerate(terms)]
        return saturated(right(body(*wide) + offset, RESIDUAL_STEPS.bit_length() - 1), result.dtype)

    return each(total, a, b)


def _product(result: Kind, a: Tensor, b: Tensor, *, scales: Scales, zeros: Zeros) -> Tensor:
    products = each(Scalar.__mul__, widened(a, zeros[0]), widened(b, zeros[1]))
    return rescaled(products, scales[0] * scales[1] / scales[2], result.dtype, zeros[2])


def _add(x: Scalar, sum: Scalar) -> Scalar:
    return sum + x


def _mean(result: Kind, x: Tensor, *, axes: Sequence[int], scales: Scales, zeros: Zeros) -> Tensor:
    count = math.prod(x.shape[axis] for axis in axes)
    sums = reduced(x, axes, Tensor.constant(-count * zeros[0], I32), _add)
    means = rescaled(sums, scales[0] / scales[1] / count, result.dtype, zeros[1])
    return means.reshaped(result.shape)


def _average_pool(
    result: Kind,
    x: Tensor,
    *,
    scales: Scales,
    zeros: Zeros,
    count_include_pad: int = 0,
    **geometry: Any,
) -> Tensor:
    window = slides(result.shape, x.shape, **geometry)
    taps = [s.taps for s in window]
    indices = [{0: 1}, {1: 1}, *(s.index(2 + n, x.rank + n) for n, s in enumerate(window))]
    read = with_borders(x, window, zeros[0]), indices
    start = Tensor.constant(-math.prod(taps) * zeros[0], I32)
    sums = compute(result.shape, [read], _add, x.order, taps, start)
    counts = reduce(np.multiply.outer, [s.counts(bool(count_include_pad)) for s in window])
    ratios = scales[0] / scales[1] / np.maximum(counts if np.ptp(counts) else counts.max(), 1)
    return rescaled(sums, ratios, result.dtype, zeros[1])


OPERATORS: dict[str, Lowering] = {
    "QLinearFromFloat": _from_float,
    "QLinearRescale": _rescale,
    "QLinearWiden": _widen,
    "QLinearAdd": partial(_sum, Scalar.__add__),
    "QLinearSub": partial(_sum, Scalar.__sub__),
    "QLinearMul": _product,
    "QLinearMean": _mean,
    "QLinearAveragePool": _average_pool,
}

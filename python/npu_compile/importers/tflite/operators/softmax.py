"""SOFTMAX and LOG_SOFTMAX, along the last axis."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from torch_mlir import ir

from npu_compile.dialects.elements import Array
from npu_compile.importers.lower.reductions import largest, reduced, total
from npu_compile.importers.lower.rescale import (
    Ratio,
    left,
    right,
    round_away,
    rounded_once,
    saturated,
    widened,
)
from npu_compile.importers.lower.scalars import Scalar, UnsupportedError
from npu_compile.importers.lower.tables import each, element
from npu_compile.importers.lower.tensors import Tensor, elementwise
from npu_compile.importers.tflite.model import Operator
from npu_compile.importers.tflite.operators.fixed_point import (
    LARGEST,
    exponential,
    halved,
    leading_zeros,
    logarithm,
    low_bits,
    reciprocal,
    times,
)
from npu_compile.importers.tflite.operators.values import F32, I16, I32, Lowering, Value

_ONE = 2**19  # The sum of a row's exponentials is a Q12.


def _rounded(x: Scalar, bits: Scalar) -> Scalar:
    """It is `halved`, in fewer steps, for x >= 0 and 2 to 31 bits."""
    return right(right(x, bits - 1) + 1, 1)


@dataclass(frozen=True)
class _Rows:
    """The exponentials of 8-bit values, each less the largest in its row."""

    ratio: Ratio  # It makes a Q5 of such a difference.
    radius: int  # A greater difference counts as minus infinity.
    tops: Tensor
    powers: Tensor  # These are Q0s.
    sums: Tensor

    @staticmethod
    def of(x: Value, beta: float) -> "_Rows":
        if beta < 0:
            raise UnsupportedError("its beta is negative")
        ratio = Ratio.of(min(beta * x.scale * 2**26, LARGEST))
        radius = min(math.floor(31 * 2.0 ** (26 - ratio.exponent)), 2**30)

        def power(gap: Scalar) -> Scalar:
            return gap.compare("le", radius).select(exponential(ratio.apply(-gap), 5), 0)

        def add(power: Scalar, sum: Scalar) -> Scalar:
            sum = sum.min(LARGEST - _ONE) if x.shape[-1] * _ONE > LARGEST else sum
            return sum + _rounded(power, power.like(12))

        table = each(power, Tensor.constant(range(256), I32)).stored()
        tops = largest(widened(x, x.zero), [x.rank - 1])
        powers = elementwise(lambda n, top: element(table, I32, top - x.centred(n)), x, tops)
        sums = reduced(powers, [x.rank - 1], Tensor.constant(0, I32), add)
        return _Rows(ratio, radius, tops, powers, sums)


def _expect(op: Operator, scale: float, zero: int) -> None:
    if abs(op.output.scale / scale - 1) > 1e-3 or op.output.zero != zero:
        raise UnsupportedError(f"its result must have the scale {scale} and the zero point {zero}")


def _softmax(op: Operator, x: Value) -> Tensor:
    beta = op.options["Beta"]
    if not x.is_quantised:
        return _on_floats(x if beta == 1 else each(lambda x: x * beta, x))
    if x.dtype == I16:
        _expect(op, 2**-15, 0)
        return _on_16_bits(x, beta)
    rows, dtype = _Rows.of(x, beta), op.output.dtype
    _expect(op, 256.0**-dtype.itemsize, np.iinfo(dtype).min)

    def shift_for(sum: Scalar) -> Scalar:
        return sum.like(12 + 31 - 8 * dtype.itemsize) - leading_zeros(sum)

    def share(power: Scalar, inverse: Scalar, shift: Scalar) -> Scalar:
        return saturated(_rounded(times(power, inverse), shift), dtype, np.iinfo(dtype).min)

    # A longer shift than 31 bits would leave nothing.
    inverses = each(lambda n: shift_for(n).compare("le", 31).select(reciprocal(n), 0), rows.sums)
    shifts = each(lambda sum: shift_for(sum).min(31), rows.sums)
    return each(share, rows.powers, inverses, shifts)


def _on_floats(x: Tensor) -> Tensor:
    gaps = each(Scalar.__sub__, x, largest(x, [x.rank - 1]))
    powers = each(lambda gap: gap.math("exp"), gaps)
    inverses = each(lambda sum: sum.like(1) / sum, total(powers, [x.rank - 1]))
    return each(Scalar.__mul__, powers, inverses).to(x.dtype)


def _log_softmax(op: Operator, x: Value) -> Tensor:
    if not x.is_quantised:
        gaps = each(Scalar.__sub__, x, largest(x, [x.rank - 1]))
        sums = total(each(lambda gap: gap.math("exp"), gaps), [x.rank - 1])
        return each(Scalar.__sub__, gaps, each(lambda sum: sum.math("log"), sums))
    if x.dtype.itemsize > 1:
        raise UnsupportedError(f"it is not supported on {x.dtype.name}")
    rows, limits = _Rows.of(x, 1), np.iinfo(x.dtype)
    _expect(op, 1 / 16, limits.max)
    logs = logarithm(rows.sums)
    back = Ratio.of(2.0 ** (31 - rows.ratio.exponent) / rows.ratio.multiplier)
    # At this difference and below, the subtraction of the logarithm might overflow.
    floors = each(lambda log: back.apply(log - LARGEST - 1).max(-rows.radius - 1), logs)

    def body(n: Scalar, top: Scalar, log: Scalar, floor: Scalar) -> Scalar:
        gap = x.centred(n) - top
        y = saturated(halved(rows.ratio.apply(gap) - log, 22), x.dtype, limits.max)
        return gap.compare("gt", floor).select(y, limits.min)

    return each(body, x, rows.tops, logs, floors)


def _on_16_bits(x: Value, beta: float) -> Tensor:
    """Tables give exp on [-10, 0], and 1 / (1 + x) on [0, 1]."""
    ratio = Ratio.of(x.scale * beta / (10 / 65535))
    exp, inverse = _table(np.exp, 10, 32767), _table(lambda x: 1 / (1 + x), 1, -32768)

    def share(power: Scalar, inverse: Scalar, shift: Scalar) -> Scalar:
        return saturated(rounded_once(power, inverse, shift), I16)

    gaps = each(lambda n, top: ratio.apply(n.to(I32) - top), x, largest(x, [x.rank - 1]))
    powers = _interpolated(exp, gaps, 32767)
    sums = total(powers, [x.rank - 1])
    normal = each(lambda sum: _rounded(left(sum, leading_zeros(sum) - 1), sum.like(14)), sums)
    shifts = each(lambda sum: -leading_zeros(sum) + 31, sums)
    return each(share, powers, _interpolated(inverse, normal, -3 * 2**15), shifts)


def _table(function: Callable[[Array], Array], span: int, zero: int) -> ir.Value:
    """513 samples in 16 bits, each moved by half of the error in the middle of its interval.

    Every step is in f32, as in Micro. The arguments have that span and that zero point.
    """
    scale, unit = np.float32(span) / np.float32(65535), np.float32(2) / np.float32(65535)
    first, last = scale * np.float32(-32768 - zero), scale * np.float32(32767 - zero)
    step = (last - first) / np.float32(512)
    gain = np.float32(65536) / (unit * np.float32(32767) + unit * np.float32(32768))

    def sampled(places: Array) -> Array:
        exact = function(places.astype(float)) if function is np.exp else function(places)
        return np.asarray(exact.astype(F32) * gain)

    places = first + np.arange(513, dtype=F32) * step
    values, middles = sampled(places), round_away(sampled(places[:-1] + step / np.float32(2)))
    starts = round_away(values[:-1])
    errors = round_away((values[1:] + starts.astype(F32)) / 2) - middles
    table = [*(starts - round_away(errors / 2)), *round_away(sampled(np.array([last])))]
    return Tensor.constant(np.clip(table, -32768, 32767), I16).stored()


def _interpolated(table: ir.Value, x: Tensor, offset: int) -> Tensor:
    """The table's function at `x + offset`. Each step has one look-up or one product."""

    def entry(further: int) -> Tensor:
        return elementwise(lambda n: element(table, I16, right(n, 7) + further), places)

    def between(n: Scalar, low: Scalar, high: Scalar) -> Scalar:
        return right((high.to(I32) - low) * low_bits(n, 7) + 64, 7) + low

    places = each(lambda x: saturated(x, I16, offset), x).to(I32)
    return elementwise(between, places, entry(256), entry(257))


OPERATORS: dict[str, Lowering] = {"SOFTMAX": _softmax, "LOG_SOFTMAX": _log_softmax}

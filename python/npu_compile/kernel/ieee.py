"""IEEE 754 arithmetic on NumPy arrays, each result rounded once.

Every format is computed in doubles. For a sum, product, quotient or root, a double has so many
more bits that rounding it again does no harm. Where it would, the double is rounded to odd.
"""

import math
from fractions import Fraction

import numpy as np

from npu_compile.dialects.elements import Array
from npu_compile.kernel.formats import BF16, F32, F64, Format


def decode(bits: Array, form: Format) -> Array:
    if form == BF16:
        return decode(bits.astype(np.uint32) << 16, F32)
    size = form.width // 8
    return bits.astype(f"u{size}").view(f"f{size}").astype(np.float64)


@np.errstate(all="ignore")
def encode(values: Array, form: Format) -> Array:
    """The bits of the nearest value, ties to even. Every NaN is the same one."""
    if form == BF16:
        single = values.astype(np.float32)
        wide = _to_odd(single, values - single).view(np.uint32).astype(np.uint64)
        bits = wide + 0x7FFF + (wide >> 16 & 1) >> 16
    else:
        size = form.width // 8
        bits = values.astype(f"f{size}").view(f"u{size}").astype(np.uint64)
    return np.where(np.isnan(values), np.uint64(form.nan), bits)


def _to_odd(nearest: Array, error: Array) -> Array:
    """Picks, of the two floats around an inexact value, the one whose last bit is set."""
    moves = (np.abs(error) > 0) & (nearest.view(f"u{nearest.itemsize}") & 1 == 0)
    beyond = np.copysign(np.inf, error).astype(nearest.dtype)
    return np.where(moves, np.nextafter(nearest, beyond), nearest)


def fused(a: Array, b: Array, c: Array, form: Format) -> Array:
    if form == F64:
        return np.asarray(np.frompyfunc(_fused_doubles, 3, 1)(a, b, c), np.float64)
    product = a * b  # This is exact in a double.
    total = product + c
    part = total - product
    return _to_odd(total, (product - (total - part)) + (c - part))


def _fused_doubles(a: float, b: float, c: float) -> float:
    if not (math.isfinite(a) and math.isfinite(b) and a and b):
        return a * b + c
    if not math.isfinite(c):
        return c
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    try:
        return float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf


def from_integers(values: Array, form: Format) -> Array:
    nearest = values.astype(np.float64)
    if form == F64 or not (np.abs(nearest) >= 2**F64.precision).any():
        return nearest
    return _to_odd(nearest, (values.astype(object) - to_integers(nearest)).astype(np.float64))


def to_integers(values: Array) -> Array:
    """Rounds towards zero. What is not finite becomes zero."""
    finite = np.where(np.isfinite(values), values, 0)
    if (np.abs(finite) < 2**63).all():
        return finite.astype(np.int64)
    return np.asarray(np.frompyfunc(int, 1, 1)(finite))


def round_away(a: Array) -> Array:
    whole = np.trunc(a)
    return np.where(np.abs(a - whole) >= 0.5, whole + np.sign(a), whole)


def minimum(a: Array, b: Array) -> Array:
    """A NaN wins, and -0 is less than +0."""
    return np.where(np.isnan(a) | (a < b) | (a == b) & np.signbit(a), a, b)


def maximum(a: Array, b: Array) -> Array:
    return -minimum(-a, -b)


def minimum_number(a: Array, b: Array) -> Array:
    """A NaN loses."""
    return np.where(np.isnan(a), b, np.where(np.isnan(b), a, minimum(a, b)))


def maximum_number(a: Array, b: Array) -> Array:
    return -minimum_number(-a, -b)

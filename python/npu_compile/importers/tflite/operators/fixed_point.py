"""Micro's arithmetic on fractions in 32 bits, rounding for rounding.

"Qn" is a number with n bits before its point, so the integer v stands for v / 2**(31 - n). The
product of a Qm and a Qn is a Q(m + n).
"""

import math

import numpy as np

from npu_compile.importers.lower.scalars import Scalar
from npu_compile.importers.tflite.operators.values import I32, I64

LARGEST = 2**31 - 1  # As a Q0, it also stands for 1.


def q(number: float, whole_bits: int = 0) -> int:
    return round(math.ldexp(number, 31 - whole_bits))


def left(x: Scalar, bits: Scalar | int) -> Scalar:
    return x.apply(None, "arith.shli", None, bits)


def right(x: Scalar, bits: Scalar | int) -> Scalar:
    return x.apply(None, "arith.shrsi", "arith.shrui", bits)


def low_bits(x: Scalar, bits: Scalar | int) -> Scalar:
    return x & (left(x.like(1), bits) - 1)


def magnitude(x: Scalar) -> Scalar:
    return x.apply(None, "math.absi")


def leading_zeros(x: Scalar) -> Scalar:
    return x.apply(None, "math.ctlz")


def times(a: Scalar, b: Scalar | int) -> Scalar:
    """The product of two fractions. A half rounds up."""
    return right(a.to(I64) * b + 2**30, 31).to(I32)


def halved(x: Scalar, count: Scalar | int) -> Scalar:
    """Divides by 2**count. A half rounds away from zero."""
    bits = x.like(count).min(31)
    threshold = right(low_bits(x.like(-1), bits), 1) - right(x, 31)
    rounded = right(x, bits) + low_bits(x, bits).compare("gt", threshold)
    return x.like(count).compare("le", 31).select(rounded, 0)


def doubled(x: Scalar, count: Scalar | int) -> Scalar:
    """Multiplies by 2**count, and saturates."""
    limit = right(x.like(LARGEST), count)
    result = x.compare("le", limit).select(left(x, count), LARGEST)
    return x.compare("ge", -limit).select(result, -LARGEST - 1)


def times_power(x: Scalar, multiplier: Scalar | int, exponent: Scalar) -> Scalar:
    """Multiplies by a Q0 and by 2**exponent, where the exponent is only known at run time."""
    return halved(times(left(x, exponent.max(0)), multiplier), (-exponent).max(0))


def exponential(x: Scalar, whole_bits: int) -> Scalar:
    """exp(x) as a Q0, for x <= 0.

    A Taylor series around -1/8 covers the last quarter. Each higher bit of x adds a factor.
    """
    point = 31 - whole_bits
    rest = low_bits(x, point - 2) - 2 ** (point - 2)
    t = left(rest, whole_bits) + q(1 / 8)
    square = times(t, t)
    higher = times(halved(times(square, square), 2) + times(square, t), q(1 / 3))
    result = times(t + halved(higher + square, 1), q(math.exp(-1 / 8))) + q(math.exp(-1 / 8))
    for power in range(-2, whole_bits):
        is_set = ((rest - x) & x.like(2 ** (point + power))).compare("ne", 0)
        result = is_set.select(times(result, q(math.exp(-(2.0**power)))), result)
    return x.compare("ne", 0).select(result, LARGEST)


def two_over_one_plus(x: Scalar) -> Scalar:
    """2 / (1 + x) as a Q2, for a Q0 in [0, 1], by three steps of Newton's method."""
    half = right(x, 1) + q(1 / 2)
    guess = times(half, q(-32 / 17, 2)) + q(48 / 17, 2)
    for _ in range(3):
        guess = guess + left(times(guess, x.like(q(1, 2)) - times(half, guess)), 2)
    return guess


def one_over_one_plus(x: Scalar) -> Scalar:
    return doubled(two_over_one_plus(x), 1)


def reciprocal(x: Scalar) -> Scalar:
    """For x > 0, the Q0 that is 1 / m, where m in [1, 2) is x without its leading zeros."""
    return one_over_one_plus(low_bits(left(x, leading_zeros(x).min(31)), 31))


def inverse_root(x: Scalar) -> tuple[Scalar, Scalar]:
    """1 / sqrt(x) of an integer, as a Q0 and an exponent, by five steps of Newton's method."""
    is_large = x.compare("ge", 2**29)
    normal = is_large.select(right(x, 2), x.max(2))
    pairs = right(leading_zeros(normal) - 1, 1) - 1
    half = halved(right(left(normal, pairs + pairs), 1), 1)
    guess = x.like(q(1, 3))
    for _ in range(5):
        cube = doubled(times(times(guess, guess), guess), 6)
        guess = doubled(times(guess, q(1.5, 3)) - times(half, cube), 3)
    exponent = pairs - 11 - is_large
    root, is_small = left(times(guess, q(math.sqrt(0.5))), exponent.max(0)), x.compare("le", 1)
    return is_small.select(x.like(LARGEST), root), is_small.select(x.like(0), exponent.min(0))


def logarithm(x: Scalar) -> Scalar:
    """log(x) as a Q5, for a Q12 of at least 1.

    x is written as r * 2**power, with r near 2**-0.25 and a power that is an odd number of
    quarters. A rational function of r gives the rest.
    """
    root, half_root = 2**0.25, q(math.sqrt(0.5))
    zeros, other_zeros = leading_zeros(x), leading_zeros(times(x, half_root)) - 1
    r = doubled(times(left(x, zeros - 1), half_root), 1).min(doubled(x, other_zeros))
    power = (left(-zeros + 12, 25) + q(1 / 4, 6)).max(left(-other_zeros + 12, 25) - q(1 / 4, 6))
    mean = right(r.to(np.uint32) + (q(1 / root) + 1), 1).to(I32)
    gap = left(r - q(1 / root), 1)
    square = times(gap, gap)
    above = times(gap, r) + times(times(gap, square), q(11 / 240 * root))
    below = times(mean, gap + q(2 / root - root) + times(square, q(root / 20)))
    rest = times(halved(above, 6), one_over_one_plus(below + times(gap, q(root / 4))))
    return doubled(times(power, q(math.log(2))) + rest, 1)

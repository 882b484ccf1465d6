"""Micro's arithmetic on fractions in 32 bits, rounding for rounding.

"Qn" is a number with n bits before its point, so the integer v stands for v / 2**(31 - n). The
product of a Qm and a Qn is a Q(m + n).

The longest formulas work on tensors, a step at a time. As one body, they would take minutes to
split for a PE that cannot compute them whole.
"""

import math

import numpy as np

from npu_compile.importers.lower.rescale import left, right
from npu_compile.importers.lower.scalars import Scalar
from npu_compile.importers.lower.tables import each
from npu_compile.importers.lower.tensors import Tensor
from npu_compile.importers.tflite.operators.values import I32, I64

LARGEST = 2**31 - 1  # As a Q0, it also stands for 1.


def q(number: float, whole_bits: int = 0) -> int:
    return round(math.ldexp(number, 31 - whole_bits))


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


def inverse_root(x: Tensor) -> tuple[Tensor, Tensor]:
    """1 / sqrt(x) of integers, as a Q0 and an exponent, by five steps of Newton's method."""

    def step(half: Scalar, guess: Scalar) -> Scalar:
        cube = doubled(times(times(guess, guess), guess), 6)
        return doubled(times(guess, q(1.5, 3)) - times(half, cube), 3)

    def root(x: Scalar, guess: Scalar, exponent: Scalar) -> Scalar:
        found = left(times(guess, q(math.sqrt(0.5))), exponent.max(0))
        return x.compare("gt", 1).select(found, LARGEST)

    normal = each(lambda x: x.compare("ge", 2**29).select(right(x, 2), x.max(2)), x)
    pairs = each(lambda n: right(leading_zeros(n) - 1, 1) - 1, normal)
    halves = each(lambda n, pairs: halved(right(left(n, pairs + pairs), 1), 1), normal, pairs)
    guesses = Tensor.constant(q(1, 3), I32)
    for _ in range(5):
        guesses = each(step, halves, guesses)
    exponents = each(lambda x, pairs: pairs - 11 - x.compare("ge", 2**29), x, pairs)
    roots = each(root, x, guesses, exponents)
    return roots, each(lambda x, n: x.compare("gt", 1).select(n.min(0), 0), x, exponents)


def logarithm(x: Tensor) -> Tensor:
    """log(x) as a Q5, for a Q12 of at least 1.

    x is written as r * 2**power, with r near 2**-0.25 and a power that is an odd number of
    quarters. A rational function of r gives the rest.
    """
    root, half_root = 2**0.25, q(math.sqrt(0.5))

    def reduced(x: Scalar, zeros: Scalar, others: Scalar) -> Scalar:
        return doubled(times(left(x, zeros - 1), half_root), 1).min(doubled(x, others))

    def whole(zeros: Scalar, others: Scalar) -> Scalar:
        power = (left(-zeros + 12, 25) + q(1 / 4, 6)).max(left(-others + 12, 25) - q(1 / 4, 6))
        return times(power, q(math.log(2)))

    def above(r: Scalar, gap: Scalar) -> Scalar:
        cube = times(gap, times(gap, gap))
        return halved(times(gap, r) + times(cube, q(11 / 240 * root)), 6)

    def below(r: Scalar, gap: Scalar) -> Scalar:
        mean = right(r.to(np.uint32) + (q(1 / root) + 1), 1).to(I32)
        series = gap + q(2 / root - root) + times(times(gap, gap), q(root / 20))
        return times(mean, series) + times(gap, q(root / 4))

    shifts = each(leading_zeros, x), each(lambda x: leading_zeros(times(x, half_root)) - 1, x)
    r = each(reduced, x, *shifts)
    gaps = each(lambda r: left(r - q(1 / root), 1), r)
    rest = each(times, each(above, r, gaps), each(one_over_one_plus, each(below, r, gaps)))
    return each(lambda whole, rest: doubled(whole + rest, 1), each(whole, *shifts), rest)

"""
Each function here computes its result's bits from a float's parts.

An argument is reduced to a short interval, on which a polynomial from a table serves. Near a zero
of the function, that polynomial is for the ratio to the argument, which keeps the relative error.
Released chips hold these circuits, so no result may ever change.
"""

import math
from collections.abc import Callable
from decimal import Decimal, localcontext
from functools import partial

from npu_compile.kernel.math import reals
from npu_compile.kernel.math.fixed import Fixed, Number
from npu_compile.kernel.math.parts import Parts, normalised
from npu_compile.kernel.math.polynomials import Real, approximated

HALF, QUARTER = Decimal("0.5"), Decimal("0.25")


def _exponential(x: Parts, base: int | None) -> Fixed:
    power, too_large = _power_of_two(x, base, x.precision + 3)
    ln2 = _ln(2)
    value = approximated(
        lambda f: (f * ln2).exp(), power.fraction(), 1, _fineness(x, 6), x.precision + 1
    )
    size = x.rounded(value, power.at(0), least=-1)
    return x.is_nan.choose(x.nan, too_large.choose(x.negative.choose(0, x.infinity), size))


def _power_of_two(x: Parts, base: int | None, point: int) -> tuple[Fixed, Fixed]:
    """Gives `x * log2(base)`, and whether that is far outside the range of exponents."""
    below = (x.bias + x.precision).bit_length()
    factor = _constant(x, _ln(base) / _ln(2), point + below)
    size = x.in_fixed_point(x.significand * factor, below, point)
    return size.flipped(x.negative), x.exponent > below - 1


def _expm1(x: Parts) -> Fixed:
    point, ln2 = x.precision + 5, _ln(2)

    def power_or_ratio(u: Decimal) -> Decimal:
        return (u * ln2).exp() if u < 1 else ((u - 1 - HALF).exp() - 1) / (u - 1 - HALF)

    power, too_large = _power_of_two(x, None, point)
    whole, near = power.at(0), x.exponent < -1
    small = x.in_fixed_point(x.significand, -1, point).flipped(x.negative)
    place = near.choose(small + small.constant(3, 1), power.fraction())
    value = approximated(power_or_ratio, place, 2, _fineness(x, 5), x.precision + 3)
    above = value - (value.constant(1).at(value.point) >> whole)
    far = x.negative.choose(1 - (value >> -whole), above)
    size = near.choose((x.significand * value).at(value.point), far)
    size = x.rounded(size, near.choose(x.exponent, x.negative.choose(0, whole)), least=-2)
    size = too_large.choose(x.negative.choose(x.one, x.infinity), size)
    return x.is_nan.choose(x.nan, x.signed(size, x.negative))


def _logarithm(x: Parts, base: int | None) -> Fixed:
    twos, rest, ratio = _split_logarithm(x, *normalised(x.significand, x.exponent), base)
    result = x.bits.equals(x.one).choose(0, _signed_sum(x, twos + rest * ratio, 0))
    result = (x.negative | x.is_nan).choose(x.nan, x.is_infinite.choose(x.infinity, result))
    return x.is_zero.choose(x.infinity | 1 << x.width - 1, result)


def _log1p(x: Parts) -> Fixed:
    point, scale, near = x.precision + 4, x.exponent.at_least(0), x.exponent < -2
    small = x.significand.at(point) >> scale - x.exponent
    total = (small.constant(1).at(point) >> scale) + x.negative.choose(-small, small)
    twos, rest, ratio = _split_logarithm(x, *normalised(total, scale), None)
    factor = near.choose(x.negative.choose(-x.significand, x.significand), rest)
    result = _signed_sum(x, twos + factor * ratio, near.choose(x.exponent, 0))
    result = x.is_infinite.choose(x.infinity, result)
    result = (x.negative & x.size.equals(x.one)).choose(x.infinity, result)
    invalid = x.is_nan | (x.negative & (x.size > x.one))
    return invalid.choose(x.nan, x.signed(result, x.negative))


def _split_logarithm(
    x: Parts, fraction: Fixed, exponent: Fixed, base: int | None
) -> tuple[Fixed, Fixed, Fixed]:
    """Writes the argument as `2**k * (1 + t)`, and gives `log(2**k)`, `t` and `log(1 + t) / t`."""
    upper, scale = fraction.field(fraction.point - 1, 1), _ln(base)
    t = upper.choose((fraction - 1).times_two_to(-1), fraction)  # -1/4 <= t < 1/2
    ratio = approximated(
        lambda u: (1 + u - QUARTER).ln() / (u - QUARTER) / scale,
        (t + t.constant(1, 2)).fraction(),
        0.75,
        _fineness(x, 5),
        x.precision + 2 + (base == 10),
    )
    return (exponent + upper) * _constant(x, _ln(2) / scale, x.precision + 6), t, ratio


def _signed_sum(x: Parts, total: Fixed, exponent: Number) -> Fixed:
    negative = total < 0
    size = total.flipped(negative).field(0, total.width - 1).times_two_to(-total.point)
    return x.signed(x.rounded(size, exponent, least=-x.precision - 2), negative)


def _saturating(x: Parts, function: Real, end: float, fineness: int) -> Fixed:
    """An odd function that rounds to 1 from `end` on."""
    below, small = math.ceil(math.log2(end)), x.exponent < 0
    place = x.in_fixed_point(x.significand, below, x.precision + 3)
    value = approximated(
        lambda u: function(u) / u.min(1), place, end, _fineness(x, fineness), x.precision + 2
    )
    product = small.choose(x.significand, 1) * value
    size = x.rounded(product, small.choose(x.exponent, 0), least=-1)
    saturated = (x.exponent > below - 1) | (place.at(0) > math.ceil(end) - 1)
    return x.is_nan.choose(x.nan, x.signed(saturated.choose(x.one, size), x.negative))


def _tanh(x: Parts) -> Fixed:
    return _saturating(x, reals.tanh, math.ceil((x.precision + 2) * math.log(2) / 2), 3)


def _erf(x: Parts) -> Fixed:
    scale, end = 2 / reals.pi().sqrt(), math.ceil(math.sqrt((x.precision - 1) * math.log(2)))
    return _saturating(x, lambda u: scale * reals.erf_unscaled(u), end, 4)


def _rsqrt(x: Parts) -> Fixed:
    fraction, exponent = normalised(x.significand, x.exponent)
    value = approximated(
        lambda u: 1 / (1 + u if u < 1 else 2 * u).sqrt(),
        exponent.field(0, 1) + fraction,
        2,
        _fineness(x, 5),
        x.precision + 1,
    )
    size = x.is_infinite.choose(0, x.rounded(value, -(exponent >> 1), least=-2))
    return x.is_zero.choose(x.bits + x.infinity, (x.negative | x.is_nan).choose(x.nan, size))


def _sine(x: Parts, quarters: int) -> Fixed:
    """Gives the sine of `x` plus so many quarter turns."""
    tiny, half_pi = -(x.precision + 1) // 2, reals.pi() / 2
    # No float comes closer to a multiple of a quarter turn than 2**-closest of one.
    closest = x.precision + 10
    turns = _quarter_turns(x, tiny - 1, closest + x.precision + 4) + quarters
    falls = turns.field(turns.point, 1)
    rest = turns.fraction().flipped(falls).fraction()
    ratio = approximated(
        lambda u: reals.sin(u * half_pi) / u,
        rest.at(x.precision + 4),
        1,
        _fineness(x, 6),
        x.precision + 2,
    )
    fraction, exponent = normalised(rest, rest.constant(0))
    size = x.rounded((fraction.at(x.precision + 4) + 1) * ratio, exponent, least=-1)
    negative = turns.field(turns.point + 1, 1)
    result = x.signed(size, negative if quarters else (negative + x.negative).field(0, 1))
    result = (x.exponent < tiny).choose(x.one if quarters else x.bits, result)
    return (x.is_nan | x.is_infinite).choose(x.nan, result)


def _quarter_turns(x: Parts, lowest: int, point: int) -> Fixed:
    """`|x| * 2 / pi` modulo 4. The exponent picks the bits of `2 / pi` that can matter to that."""
    group, width = 16, point + x.precision + 2
    with localcontext(prec=(x.bias + width) // 3 + 10):
        factor = 2 / reals.pi()
        ends = range(lowest + group - 1, x.bias + group, group)
        windows = [int(factor * 2 ** (end + point + 1)) % 2 ** (width + group) for end in ends]
    steps = (x.exponent - lowest).field(0, (2 * x.bias).bit_length())
    window = (steps >> 4).looked_up(windows) >> group - 1 - steps.field(0, 4)
    product = x.significand.field(0, x.precision) * window.field(0, width)
    return product.field(x.precision, point + 2).times_two_to(-point)


def _fineness(x: Parts, usual: int) -> int:
    """Half as many bits need a quarter as many pieces."""
    return usual if x.width > 16 else usual - 2


def _ln(base: int | None) -> Decimal:
    return Decimal(1) if base is None else Decimal(base).ln()


def _constant(x: Parts, value: Decimal, point: int) -> Fixed:
    return x.bits.constant(1) if value == 1 else x.bits.constant(round(value * 2**point), point)


FORMULAS: dict[str, Callable[[Parts], Fixed]] = {
    "math.exp": partial(_exponential, base=None),
    "math.exp2": partial(_exponential, base=2),
    "math.expm1": _expm1,
    "math.log": partial(_logarithm, base=None),
    "math.log2": partial(_logarithm, base=2),
    "math.log10": partial(_logarithm, base=10),
    "math.log1p": _log1p,
    "math.tanh": _tanh,
    "math.erf": _erf,
    "math.rsqrt": _rsqrt,
    "math.sin": partial(_sine, quarters=0),
    "math.cos": partial(_sine, quarters=1),
}

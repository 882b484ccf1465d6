"""Operands that are hard to get right, as bits. Each generator gives as many as it is asked for."""

from itertools import product

import numpy as np
from numpy.random import Generator

from npu_compile.dialects.elements import Array
from npu_compile.kernel.bits import ones
from npu_compile.kernel.formats import FORMATS, Format
from npu_compile.kernel.ieee import decode, encode


def specials(form: Format) -> Array:
    """Each edge of the format and its neighbours, in both signs; signalling NaNs among them."""
    step = 1 << form.fraction
    edges = (1, step, form.one - step, form.one, form.one + step + step // 2, form.infinity)
    magnitudes = [edge + near for edge in edges for near in (-1, 0, 1)] + [step // 2, form.nan]
    return np.array([sign | each for each in magnitudes for sign in (0, form.sign)], np.uint64)


def patterns(rng: Generator, width: int, count: int) -> Array:
    """Random bits, and runs of ones or zeros: these make long carries, ties and exact results."""

    def run() -> Array:
        return np.asarray(np.uint64(ones(width)) >> rng.integers(0, width + 1, count, np.uint64))

    noise = rng.integers(0, ones(width), count, np.uint64, endpoint=True)
    runs: Array = run() ^ run()
    few = runs & -runs | (runs >> 1) + 1
    styles = [noise, noise & ~run(), noise | run(), noise & run(), runs, ~runs, few, runs ^ run()]
    return np.asarray(np.choose(rng.integers(0, len(styles), count), styles) & ones(width))


def floats(rng: Generator, form: Format, count: int) -> Array:
    """Exponents are anywhere, or near the end of any format's range, or those of integers."""
    ends = [sign * each.bias for each in FORMATS.values() for sign in (1, -1)]
    near = rng.choice([*ends, 0], count) + rng.integers(-3, 4, count)
    subnormal = -rng.choice([each.bias for each in FORMATS.values()], count)
    exponents = [near, subnormal - rng.integers(0, 26, count), rng.integers(-3, 66, count)]
    exponents += [np.full(count, -form.bias), *rng.integers(-form.bias, form.bias + 1, (2, count))]
    drawn = _with_exponents(rng, form, np.choose(rng.integers(0, 6, count), exponents))
    return np.where(rng.random(count) < 0.03, rng.choice(specials(form), count), drawn)


def _with_exponents(rng: Generator, form: Format, exponents: Array) -> Array:
    count = len(exponents)
    fields = np.clip(exponents + form.bias, 0, 2 * form.bias).astype(np.uint64)
    signs = rng.integers(0, 2, count, np.uint64) << form.width - 1
    return np.asarray(signs | fields << form.fraction | patterns(rng, form.fraction, count))


def triples(rng: Generator, form: Format, count: int) -> list[Array]:
    """Operands a, b and c, of which each depends on those before it in some awkward way."""

    def exponent(bits: Array) -> Array:
        return (bits >> form.fraction & ones(form.exponent)).astype(np.int64) - form.bias

    def around(exponents: Array, spread: int) -> Array:
        return _with_exponents(rng, form, exponents + rng.integers(-spread, spread + 1, count))

    def beside(values: Array) -> Array:
        steps = rng.integers(-2, 3, count).astype(np.uint64)
        return np.asarray(encode(values, form) + steps & ones(form.width))

    def any_of(*options: Array) -> Array:
        return np.asarray(np.choose(rng.integers(0, len(options), count), options))

    with np.errstate(all="ignore"):
        a, other = floats(rng, form, count), decode(floats(rng, form, count), form)
        a = any_of(a, a, a, beside(other * other))  # roots that are exact, or nearly
        x, reach = decode(a, form), form.precision + 3
        end = any_of(np.full(count, form.bias), 1 - form.bias - rng.integers(0, reach, count))
        b = any_of(
            floats(rng, form, count),
            around(exponent(a), reach),  # sums that overlap
            beside(x * rng.choice([-1, 1], count)),  # or cancel
            around(end - exponent(a), 1),  # products at the ends of the range
            around(exponent(a) - end, 1),  # and quotients
            beside(x / other),  # quotients that are exact, or nearly
        )
        c = any_of(
            floats(rng, form, count),
            around(exponent(a) + exponent(b), 2 * reach),
            beside(-x * decode(b, form)),
        )
    return [a, b, c]


def special_triples(form: Format) -> list[Array]:
    return list(np.array(list(product(specials(form), repeat=3)), np.uint64).T)


def integers(rng: Generator, width: int, count: int) -> Array:
    """Of every length and both signs."""
    shorter = np.maximum(rng.integers(-width, width, count), 0).astype(np.uint64)
    bits = patterns(rng, width, count) >> shorter
    return np.asarray(np.where(rng.random(count) < 0.3, -bits, bits) & ones(width))

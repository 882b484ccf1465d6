"""Fits piecewise polynomials. Decimal arithmetic gives the same coefficients on every machine."""

import math
from collections.abc import Callable
from decimal import Decimal
from functools import cache
from itertools import zip_longest

from npu_compile.kernel.math.fixed import Fixed

Real = Callable[[Decimal], Decimal]


def approximated(function: Real, x: Fixed, end: float, fineness: int, bits: int) -> Fixed:
    """
    `function(x)` within `2**-bits`, for `0 <= x < end`, in pieces of length `2**-fineness`.

    Each piece has the lowest degree that will do, and the steps of Horner's rule that matter
    least have the narrowest multipliers.
    """
    length = Decimal(2) ** -fineness
    pieces = [
        _economised(_interpolated(function, n * length, length, bits // 4 + 3), bits + 1)
        for n in range(math.ceil(end * 2**fineness))
    ]
    highest, *others = reversed(list(zip_longest(*pieces, fillvalue=Decimal(0))))
    point, place = bits + 1 + len(others).bit_length(), x.times_two_to(fineness)
    piece, t = place.at(0), _centred(place.fraction())
    total = piece.looked_up([round(c * 2**point) for c in highest], point)
    for column in others:
        product = (total * t.at(min(t.point, total.width))).at(point)
        # Rounding these up makes up for rounding the products down.
        total = piece.looked_up([math.ceil(c * 2**point) for c in column], point) + product
    return total


def _centred(fraction: Fixed) -> Fixed:
    """Maps [0, 1) onto [-1, 1)."""
    return fraction.times_two_to(1) - 1


def _interpolated(function: Real, start: Decimal, length: Decimal, count: int) -> list[Decimal]:
    """Interpolates near Chebyshev's points. The coefficients are for [-1, 1], lowest first."""
    nodes = [Decimal(f"{math.cos(math.pi * (n + 0.5) / count):.3f}") for n in range(count)]
    slopes = [function(start + length * (t + 1) / 2) for t in nodes]
    for order in range(1, count):
        for n in reversed(range(order, count)):
            slopes[n] = (slopes[n] - slopes[n - 1]) / (nodes[n] - nodes[n - order])
    coefficients: list[Decimal] = []
    for node, slope in zip(reversed(nodes), reversed(slopes), strict=True):
        pairs = zip([slope, *coefficients], [*coefficients, Decimal(0)], strict=True)
        coefficients = [lower - node * same for lower, same in pairs]
    return coefficients


def _economised(coefficients: list[Decimal], bits: int) -> list[Decimal]:
    """Takes off multiples of Chebyshev's polynomials while the error stays below `2**-bits`."""
    spare = Decimal(2) ** -bits
    while degree := len(coefficients) - 1:
        share = coefficients[-1] / 2 ** (degree - 1)
        if (spare := spare - abs(share)) < 0:
            break
        coefficients = [c - share * k for c, k in zip(coefficients[:-1], _chebyshev(degree))]
    return coefficients


@cache
def _chebyshev(degree: int) -> tuple[int, ...]:
    if degree < 2:
        return (0,) * degree + (1,)
    pairs = zip_longest((0, *_chebyshev(degree - 1)), _chebyshev(degree - 2), fillvalue=0)
    return tuple(2 * last - before for last, before in pairs)

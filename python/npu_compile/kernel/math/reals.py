"""What the decimal module lacks, to the precision of its current context."""

from collections.abc import Callable
from decimal import Decimal
from itertools import count


def pi() -> Decimal:
    return _series(Decimal(3), lambda n: Decimal((2 * n - 1) ** 2) / (8 * n * (2 * n + 1)))


def tanh(x: Decimal) -> Decimal:
    return 1 - 2 / ((2 * x).exp() + 1)


def erf_unscaled(x: Decimal) -> Decimal:
    """The integral of `exp(-t**2)` from 0 to `x`."""
    return _series(x, lambda n: 2 * x * x / (2 * n + 1)) / (x * x).exp()


def sin(x: Decimal) -> Decimal:
    return _series(x, lambda n: -x * x / (2 * n * (2 * n + 1)))


def _series(first: Decimal, ratio: Callable[[int], Decimal]) -> Decimal:
    total = term = first
    for n in count(1):
        term *= ratio(n)
        if total + term == total:
            break
        total += term
    return total

"""Rounding to a float format in one step, in each of IEEE 754's modes."""

from typing import Any

import numpy as np

from npu_compile.reference.values import FLOATS, Data

NEAREST_EVEN, _DOWNWARD, _UPWARD, _TOWARD_ZERO, _NEAREST_AWAY = range(5)


def bits_of(x: Data) -> Data:
    return x.view(f"u{x.itemsize}")


def rounded(exact: Data, dtype: np.dtype[Any], mode: int = NEAREST_EVEN) -> Data:
    """Rounds once. It takes a float type that holds the value exactly."""
    if dtype.itemsize == 2 and exact.itemsize > 4:
        exact = _to_odd(exact, FLOATS["f32"])
    nearest = exact.astype(dtype)
    if mode == NEAREST_EVEN:
        return nearest
    low, inexact = _truncated(exact, dtype)
    below, above = (bits.view(dtype).astype(np.longdouble) for bits in (low, low + inexact))
    if mode == _NEAREST_AWAY:
        is_tie = below + above == 2 * exact.astype(np.longdouble)
        return np.where(is_tie, above, nearest).astype(dtype)
    away = {_DOWNWARD: exact < 0, _UPWARD: exact > 0, _TOWARD_ZERO: False}[mode]
    return (low + (inexact & away)).view(dtype)


def _truncated(exact: Data, dtype: np.dtype[Any]) -> tuple[Data, Data]:
    """The bits of the value rounded toward zero, and whether that lost anything."""
    nearest = exact.astype(dtype)
    back = nearest.astype(exact.dtype)
    return bits_of(nearest) - (abs(back) > abs(exact)), (back != exact) & ~np.isnan(exact)


def _to_odd(exact: Data, dtype: np.dtype[Any]) -> Data:
    """The last bit records that something was lost, so a second rounding meets no false tie."""
    low, inexact = _truncated(exact, dtype)
    return (low | inexact).view(dtype)


def fused(a: Data, b: Data, c: Data) -> Data:
    """A double holds the product of narrower floats. Knuth's two-sum gives what the sum loses."""
    product, addend = a.astype(np.float64) * b.astype(np.float64), c.astype(np.float64)
    total = product + addend
    virtual = total - product
    lost = (product - (total - virtual)) + (addend - virtual)
    inexact = np.isfinite(total) & (lost != 0)
    odd = (bits_of(total) - (inexact & ((lost < 0) != (total < 0)))) | inexact
    return rounded(odd.view(np.float64), a.dtype)

"""Powers with a small exponent, as operations that a PE has units for."""

from collections.abc import Callable
from functools import cache
from typing import TypeVar

import numpy as np

from npu_compile.kernel import ieee
from npu_compile.kernel.bits import as_signed
from npu_compile.kernel.formats import FORMATS
from npu_compile.kernel.kernel import Constant, Input, Kernel, Operation
from npu_compile.kernel.math.fixed import Builder, Fixed
from npu_compile.kernel.math.parts import Parts, normalised
from npu_compile.kernel.operations import bit_width, spelled

POWERS = ("math.powf", "math.fpowi")
EXPONENTS = (*range(-8, 9), -0.5, 0.5)
IN_FLOATS = range(-2, 5)  # Beyond these, a rounding for each product would add up to over 3 ULP.

Factor = TypeVar("Factor")


def small_exponent(constant: Constant) -> float | None:
    value: float = as_signed(constant.bits, bit_width(constant.type))
    if constant.type in FORMATS:
        value = float(ieee.decode(np.array([constant.bits], np.uint64), FORMATS[constant.type])[0])
    return value if value in EXPONENTS else None


@cache
def power(element: str, exponent: float) -> Kernel:
    """`x ** exponent`, for one of `EXPONENTS`."""
    builder, form = Builder(), FORMATS[element]
    x = builder.add(Input(element))

    def make(name: str, *operands: int) -> int:
        return builder.add(Operation(name, operands, element))

    def constant(value: float) -> int:
        with np.errstate(invalid="ignore"):
            (bits,) = ieee.encode(np.array([value], float), form)
        return builder.add(Constant(element, int(bits)))

    if exponent == 0:
        result = constant(1)
    elif exponent in IN_FLOATS:
        base = x if exponent > 0 else make("arith.divf", constant(1), x)
        result = _by_squaring(base, abs(int(exponent)), lambda a, b: make("arith.mulf", a, b))
    elif abs(exponent) == 0.5:  # Unlike a root, a power drops the sign of a zero or an infinity.
        root = make("math.absf", make("math.sqrt" if exponent > 0 else "math.rsqrt", x))
        lowest = builder.add(spelled("arith.cmpf oeq", (x, constant(-np.inf)), "i1"))
        result = make("arith.select", lowest, constant(np.inf**exponent), root)
    else:
        width = form.width
        bits = Fixed.unsigned(
            builder, builder.add(Operation("arith.bitcast", (x,), f"i{width}")), width
        )
        result = make("arith.bitcast", _wide(Parts(bits, form), int(exponent)).typed(width))
    return builder.finish([result])


def _wide(x: Parts, count: int) -> Fixed:
    """Multiplies the significand with a few more bits, and rounds once."""
    point = x.precision + 4
    fraction, exponent = normalised(x.significand, x.exponent)
    value = _by_squaring(fraction + 1, abs(count), lambda a, b: (a * b).at(point))
    if count < 0:
        value = value.constant(1).at(2 * point - count) // value
    size = x.rounded(value, exponent * count, least=min(0, count))
    small, large = (0, x.infinity) if count > 0 else (x.infinity, 0)
    size = x.is_zero.choose(small, x.is_infinite.choose(large, size))
    return x.is_nan.choose(x.nan, x.signed(size, x.negative) if count % 2 else size)


def _by_squaring(base: Factor, count: int, times: Callable[[Factor, Factor], Factor]) -> Factor:
    if count == 1:
        return base
    half = _by_squaring(base, count // 2, times)
    return times(times(half, half), base) if count % 2 else times(half, half)

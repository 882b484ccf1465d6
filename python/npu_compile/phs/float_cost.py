"""What float units cost, in transistors and in gate levels."""

from collections.abc import Sequence

from npu_compile.phs.float_units import FUNCTIONS, FloatMode


def float_cost(unit: FloatMode, modes: int, width: int, varying: Sequence[int]) -> int:
    p = unit.form.precision
    steps = p.bit_length()
    if unit.job in FUNCTIONS:  # always worth sharing, so one figure will do for all
        return 140 * p * p
    return {
        "adder": 60 * p * steps,
        "multiplier": 36 * p * p + 40 * p * steps,
        "fma": 36 * p * p + 130 * p * steps,
        "divider": 50 * p * p + 50 * p * steps,
        "root": 25 * p * p + 25 * p * steps,
        "comparator": 40 * unit.form.width,
        "minmax": 45 * unit.form.width,
        "rounder": 70 * unit.form.width,
    }.get(unit.job, 25 * p * steps)


def float_levels(unit: FloatMode) -> int:
    if unit.job in FUNCTIONS:
        return 150 + 12 * unit.form.precision
    digits = 22 * unit.form.precision
    slow = {"adder": 130, "multiplier": 130, "fma": 180, "divider": 100 + digits, "root": digits}
    return (slow | {"comparator": 20, "minmax": 20}).get(unit.job, 60)

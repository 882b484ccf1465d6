"""What float units cost, in transistors: fits to Yosys's figures.

A unit's area is made of three terms: its array, which goes with the square of the precision; its
shifters, with the precision times its logarithm; and its exponent logic.
"""

from npu_compile.kernel.bits import ones, signed_digits
from npu_compile.kernel.formats import Format
from npu_compile.kernel.operations import FUNCTIONS
from npu_compile.pe.float_units import FloatMode
from npu_compile.pe.units import Shape

# These are the transistors for each bit of a shifter's level, and for each bit of the exponent.
_AROUND = {
    "adder": (52, 220),
    "multiplier": (40, 135),
    "fma": (115, 200),
    "divider": (63, 70),
    "root": (14, 45),
    "to_int": (9, 30),
    "converter": (13, 45),
}
_AROUND_A_CONSTANT = {"adder": (44, 160), "multiplier": (16, 90), "divider": (30, 90)}
# These are the transistors for each bit of the format, if two operands vary and if one does.
_LINEAR = {"comparator": (38, 7), "minmax": (45, 12), "rounder": (55, 55)}
_MODE = 40


def float_cost(unit: FloatMode, modes: int, width: int, operands: tuple[Shape, ...]) -> int:
    """Prices a float unit, of whose result the low `width` bits are read."""
    job, _, form, target = unit
    fixed = [not each.varying for each in operands]
    if job in FUNCTIONS:  # These are always worth sharing, so a rough figure will do.
        return 140 * form.precision**2
    if job in _LINEAR:
        return _LINEAR[job][any(fixed)] * form.width + _MODE * (modes - 1)
    if job == "from_int":
        length = operands[0].active.bit_length()
        rounds = 30 * form.precision * (length > form.precision)
        return 14 * length * (length - 1).bit_length() + rounds + 100
    if job == "converter" and target.bias <= form.bias:
        return 14 * form.width + 20 * _shifter(target) * (target.bias < form.bias)
    simpler = fixed[-1] if job == "divider" else any(fixed)
    shifts, exponent = (simpler and _AROUND_A_CONSTANT.get(job)) or _AROUND[job]
    core = 50 * width if job == "to_int" else _array(job, form, operands)
    return core + shifts * _shifter(form) + exponent * form.exponent


def _shifter(form: Format) -> int:
    return form.precision * form.precision.bit_length()


def _array(job: str, form: Format, operands: tuple[Shape, ...]) -> int:
    """The rows of a product, a quotient or a root. A constant has fewer, or shorter ones."""
    precision = form.precision
    active = [(each.varying | each.ones) & ones(form.fraction) for each in operands[:2]]
    significands = [each | 1 << form.fraction for each in active]
    if job in ("multiplier", "fma"):
        for operand, significand in zip(operands, significands, strict=False):
            if not operand.varying:
                return 45 * precision * (len(signed_digits(significand)) - 1)
        return 40 * significands[0].bit_count() * significands[1].bit_count()
    if job == "divider":
        span = precision + 1 - (significands[1] & -significands[1]).bit_length()
        return (47 if operands[1].varying else 19) * precision * span
    return 24 * precision**2 * (job == "root")

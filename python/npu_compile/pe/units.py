"""The kinds of unit in a PE, and what each can be switched to.

Every unit reads its operands as signed numbers, computes exactly, and keeps the low bits of the
result. An unsigned operand is wired with a zero on top, so one unit serves both signs and every
narrower width. Float units (float_units.py) read the bits of their format in the same way.
"""

from collections.abc import Iterator
from typing import NamedTuple

from npu_compile.kernel.bits import Bits, inverted, literal, ones, resized, trimmed, value_of
from npu_compile.kernel.formats import FORMATS
from npu_compile.kernel.operations import (
    DIVISIONS,
    FLOAT_OPERATIONS,
    INTEGER_OPERATIONS,
    OPERATIONS,
    ORDERS,
    SHIFTS,
)
from npu_compile.pe.float_units import FLOAT_KINDS, FLOAT_MODES, FloatMode, neutral

MODES = {
    "adder": ("add", "sub"),
    "multiplier": ("mul",),
    "logic": ("and", "or", "xor"),
    "comparator": (*ORDERS, "eq", "ne"),
    "selector": ("select",),
    "shifter": SHIFTS,
    "divider": DIVISIONS,
    "counter": ("count",),
    "encoder": ("trailing",),
    **{kind: tuple(n for n, m in FLOAT_MODES.items() if m.kind == kind) for kind in FLOAT_KINDS},
}
KINDS = {mode: kind for kind, modes in MODES.items() for mode in modes}


def _spelling(mode: str) -> str:
    """The signed operation that a mode is: the first in the table."""
    if mode not in FLOAT_MODES:
        return next(key for key, scalar in INTEGER_OPERATIONS.items() if scalar.mode == mode)
    job, action, form, target = FLOAT_MODES[mode]
    if job == "converter" and form.width != target.width:
        return "arith.extf" if form.width < target.width else "arith.truncf"
    if job == "converter":
        return "arith.convertf"
    return next(key for key, scalar in FLOAT_OPERATIONS.items() if scalar.mode == action)


def _float_neutral(mode: FloatMode) -> tuple[tuple[int, dict[int, int]], ...]:
    """With each constant as the signed number that has its bits."""
    sign = mode.form.sign
    return tuple(
        (through, {number: (bits ^ sign) - sign for number, bits in constants.items()})
        for through, constants in neutral(mode)
    )


SPELLINGS = {mode: _spelling(mode) for mode in KINDS}
SCALARS = {mode: OPERATIONS[key] for mode, key in SPELLINGS.items()}

MIRRORED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}
MIRRORED |= {f"{form}.o{a}": f"{form}.o{b}" for form in FORMATS for a, b in MIRRORED.items()}
OPPOSITE = {"lt": "ge", "ge": "lt", "gt": "le", "le": "gt", "eq": "ne", "ne": "eq"}

# How each mode passes one operand through: which, and the constant on each other one.
NEUTRAL: dict[str, tuple[tuple[int, dict[int, int]], ...]] = {
    "add": ((0, {1: 0}), (1, {0: 0})),
    "sub": ((0, {1: 0}),),
    "mul": ((0, {1: 1}), (1, {0: 1})),
    "and": ((0, {1: -1}), (1, {0: -1})),
    "or": ((0, {1: 0}), (1, {0: 0})),
    "xor": ((0, {1: 0}), (1, {0: 0})),
    "select": ((1, {0: -1}), (2, {0: 0})),
    "shl": ((0, {1: 0}),),
    "shr": ((0, {1: 0}),),
    **dict.fromkeys(("div", "floordiv", "ceildiv"), ((0, {1: 1}),)),
    **{name: _float_neutral(mode) for name, mode in FLOAT_MODES.items() if neutral(mode)},
}

EVERY_BIT = -1


class Need(NamedTuple):
    """What an operand must be: `bits`, extended by their sign, wherever `care` has a one."""

    bits: Bits
    care: int = EVERY_BIT


class Shape(NamedTuple):
    """An operand over all kernels. The masks go on past `length`, with the sign."""

    length: int
    varying: int
    ones: int  # the bits that are always one

    @property
    def active(self) -> int:
        return (self.varying | self.ones) & ones(self.length)


class Form(NamedTuple):
    """One way to set a unit."""

    mode: str
    needs: tuple[Need, ...]


def needs(mode: str, operands: tuple[Bits, ...], used: int) -> tuple[Need, ...]:
    """The operands, narrowed to what the result's `used` bits depend on."""
    below = ones(used.bit_length())
    if mode in ("add", "sub", "mul"):
        cares = [below, below]
    elif mode == "shl":
        cares = [below, EVERY_BIT]
    elif mode == "select":
        cares = [EVERY_BIT, used, used]
    else:
        cares = [used if KINDS[mode] == "logic" else EVERY_BIT] * len(operands)
    return tuple(map(narrowed, operands, cares))


def narrowed(bits: Bits, care: int) -> Need:
    if care == EVERY_BIT:
        return Need(bits)
    bits = trimmed(resized(bits, care.bit_length()))
    # A port may end at any of the sign's copies, and then stands for those above it.
    return Need(bits, care | ones(care.bit_length()) & ~ones(len(bits) - 1))


def forms(mode: str, operands: tuple[Bits, ...], used: int) -> list[Form]:
    """Every setting of a unit that gives the `used` bits of this operation."""
    found = (Form(m, needs(m, each, used)) for m, each in _equivalents(mode, operands))
    return list(dict.fromkeys(found))


def _equivalents(mode: str, operands: tuple[Bits, ...]) -> Iterator[tuple[str, tuple[Bits, ...]]]:
    yield mode, operands
    if SCALARS[mode].commutative or mode in MIRRORED:
        yield MIRRORED.get(mode, mode), operands[::-1]
    if mode in FLOAT_MODES:
        yield from _fused(FLOAT_MODES[mode], operands)
    if mode == "select":
        yield mode, (inverted(operands[0]), operands[2], operands[1])
    if mode == "add":
        for variable, other in (operands, operands[::-1]):
            if (value := value_of(other)) is not None:
                yield "sub", (variable, literal(-value))


def _fused(mode: FloatMode, operands: tuple[Bits, ...]) -> Iterator[tuple[str, tuple[Bits, ...]]]:
    """A fused unit also adds and multiplies: a * 1.0 + b, and a * b + -0.0."""
    form = mode.form
    one, zero = literal(form.one), literal(-form.sign)
    settings = [operands] if mode.action == "fma" else []
    if mode.action == "add":
        settings = [(a, one, b) for a, b in (operands, operands[::-1])]
    elif mode.action == "mul":
        settings = [(*operands, zero)]
    for a, b, c in settings:
        yield from ((f"{form.name}.fma", each) for each in ((a, b, c), (b, a, c)))

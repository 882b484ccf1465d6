"""The kinds of unit in a PE, and what each can be switched to.

Every unit reads its operands as signed numbers, computes exactly, and keeps the low bits of the
result. An unsigned operand is wired with a zero on top, so one unit serves both signs and every
narrower width. Float units (float_units.py) read the bits of their format in the same way.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from npu_compile.kernel.bits import (
    ONE,
    ZERO,
    Bits,
    as_signed,
    inverted,
    literal,
    ones,
    resized,
    trimmed,
    value_of,
)
from npu_compile.kernel.formats import FORMATS
from npu_compile.kernel.operations import (
    DIVISIONS,
    FLOAT_OPERATIONS,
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
    "table": ("lookup",),
    **{kind: tuple(n for n, m in FLOAT_MODES.items() if m.kind == kind) for kind in FLOAT_KINDS},
}
KINDS = {mode: kind for kind, modes in MODES.items() for mode in modes}


def _spelling(mode: str) -> str:
    """Finds a mode's operation. The table lists the signed variant first, and units are signed."""
    if mode not in FLOAT_MODES:
        return next(key for key, scalar in OPERATIONS.items() if scalar.mode == mode)
    job, action, form, target = FLOAT_MODES[mode]
    if job == "converter" and form.width != target.width:
        return "arith.extf" if form.width < target.width else "arith.truncf"
    if job == "converter":
        return "arith.convertf"
    return next(key for key, scalar in FLOAT_OPERATIONS.items() if scalar.mode == action)


def _float_neutral(mode: FloatMode) -> tuple[tuple[int, dict[int, int]], ...]:
    """Gives a float mode's entries of NEUTRAL, whose constants are signed numbers."""
    return tuple(
        (through, {number: as_signed(bits, mode.form.width) for number, bits in constants.items()})
        for through, constants in neutral(mode)
    )


SPELLINGS = {mode: _spelling(mode) for mode in KINDS}
SCALARS = {mode: OPERATIONS[key] for mode, key in SPELLINGS.items()}

MIRRORED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}
MIRRORED |= {f"{form}.o{a}": f"{form}.o{b}" for form in FORMATS for a, b in MIRRORED.items()}
OPPOSITE = {"lt": "ge", "ge": "lt", "gt": "le", "le": "gt", "eq": "ne", "ne": "eq"}

# A mode can pass one operand through unchanged. Each entry is that operand's number and the other
# operands' constants: (0, {1: 1}) under "mul" says that x * 1 is x.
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
    """Says which bits of an operand vary or are set. The masks extend the sign past `length`."""

    length: int
    varying: int
    ones: int  # These bits are always one.

    @classmethod
    def of(cls, options: Sequence[Bits]) -> "Shape":
        length = max(len(trimmed(option)) for option in options)
        columns = [set(column) for column in zip(*options, strict=True)][:length]
        varying = value_of([column not in ({ZERO}, {ONE}) for column in columns])
        return cls(length, varying or 0, value_of([column == {ONE} for column in columns]) or 0)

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
    # A port's top bit is extended, so if any copy of the sign matters, all those below it do.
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

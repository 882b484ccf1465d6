"""What units and multiplexers cost, in transistors. scripts/benchmarks/pe_area.py checks it."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from npu_compile.dialects.elements import storage_bits
from npu_compile.kernel.bits import ones, signed_digits
from npu_compile.kernel.operations import ORDERS
from npu_compile.pe.float_cost import float_cost
from npu_compile.pe.float_units import FLOAT_KINDS
from npu_compile.pe.units import Shape

GATE = 4
LEG = 9  # One more input of a one-hot multiplexer costs this for each bit.
MUX = 12
XOR = 14
FULL_ADDER = 37
HALF_ADDER = 16
COMPRESSOR = 33  # A full adder in a tree is cheaper, as it has no carry to look ahead to.
BOOTH_BIT = 56
BOOTH_ROW = 60
SETTING = 6  # A bit that firmware sets is cheap, because the lanes share its flip-flop.
STREAMER = 25_000
STREAMER_BIT = 50


Modes = frozenset[str]


@lru_cache(maxsize=1 << 16)
def unit_cost(kind: str, modes: Modes, used: int, operands: tuple[Shape, ...]) -> int:
    """Prices a unit, of whose result only the bits in the mask `used` are read."""
    switch = SETTING * (len(modes) - 1)
    if kind in FLOAT_KINDS:
        return float_cost(FLOAT_KINDS[kind], len(modes), used.bit_length(), operands) + switch
    return _COSTS[kind](modes, used, *operands) + switch


def _adder(modes: Modes, used: int, a: Shape, b: Shape) -> int:
    below = ones(used.bit_length())
    carried = below if "sub" in modes else below & -_lowest(a.active) & -_lowest(b.active)
    both = (a.varying & b.varying & carried).bit_count()
    single = ((a.varying ^ b.varying) & carried).bit_count()
    negated = (b.varying & ones(b.length)).bit_count() if len(modes) > 1 else 0
    return FULL_ADDER * both + HALF_ADDER * single + XOR * negated


class MultiplierPlan(NamedTuple):
    cost: int
    booth: bool
    swapped: bool  # The rows are multiples of the second operand, not of the first.


def multiplier_plan(a: Shape, b: Shape, width: int) -> MultiplierPlan:
    """The cheapest way to build a multiplier."""
    plans = []
    for swapped, (row, digits) in enumerate(((a, b), (b, a))):
        positions = range(min(digits.length, width))
        bits = [(row.active & ones(width - j)).bit_count() for j in range(width)]
        if digits.varying:
            cells = sum(bits[j] for j in positions if digits.active >> j & 1)
            plain = (GATE + COMPRESSOR) * cells - COMPRESSOR * bits[0]
            booth = sum(BOOTH_BIT * bits[j] + BOOTH_ROW for j in positions[::2])
            plans.append(MultiplierPlan(booth - COMPRESSOR * 3 // 4 * width, True, bool(swapped)))
        else:
            terms = [j for j, _ in signed_digits(digits.ones) if j < width][1:]
            plain = COMPRESSOR * sum(bits[j] for j in terms)
        if row.varying:
            plans.append(MultiplierPlan(max(plain, 0), False, bool(swapped)))
    return min(plans, default=MultiplierPlan(0, False, False))


def _multiplier(_: Modes, used: int, a: Shape, b: Shape) -> int:
    return multiplier_plan(a, b, used.bit_length()).cost


def _logic(modes: Modes, used: int, a: Shape, b: Shape) -> int:
    alone = XOR if "xor" in modes else GATE + 2  # A gate often needs an inverter too.
    each = alone if len(modes) == 1 else 26 if {"and", "xor"} <= modes else 18
    return each * (used & a.varying & b.varying).bit_count()


def _comparator(modes: Modes, _: int, a: Shape, b: Shape) -> int:
    span = ones(max(a.length, b.length))
    both = (a.varying & b.varying & span).bit_count()
    single = ((a.varying ^ b.varying) & span).bit_count()
    orders, equates = bool(modes & set(ORDERS)), bool(modes - set(ORDERS))
    each = 29 if orders and equates else 21 if orders else 19
    return each * both + 5 * (orders + equates) * single + XOR * (len(modes) > 1)


def _selector(_: Modes, used: int, __: Shape, a: Shape, b: Shape) -> int:
    both = (used & a.varying & b.varying).bit_count()
    return MUX * both + GATE * (used & (a.varying ^ b.varying)).bit_count()


def _shifter(modes: Modes, used: int, a: Shape, amount: Shape) -> int:
    width, levels = used.bit_length(), (amount.varying & ones(amount.length)).bit_count()
    if not a.varying:
        return 6 * width
    spill = max(0, a.length - width) if "shr" in modes else 0
    return MUX * (levels * width + spill + 2 * width * (len(modes) - 1))


def _divider(modes: Modes, _: int, a: Shape, b: Shape) -> int:
    steps, divisor = a.active.bit_length(), b.active.bit_length()
    cells = sum(min(step + 1, divisor + 1) for step in range(steps))
    signs = (a.varying < 0) + (b.varying < 0)
    each = (COMPRESSOR if b.varying else HALF_ADDER) + MUX
    return each * cells + steps * ((XOR + HALF_ADDER) * (signs + bool(signs)) + MUX * len(modes))


def _counter(_: Modes, __: int, a: Shape) -> int:
    return 36 * a.active.bit_count()


def _encoder(_: Modes, __: int, a: Shape) -> int:
    return MUX * a.active.bit_count()


def _table(_: Modes, used: int, index: Shape) -> int:
    """The entries themselves cost a lane nothing, since all lanes share them."""
    return LEG * used.bit_length() * ones(index.length - 1)


def _lowest(mask: int) -> int:
    return mask & -mask


_COSTS: dict[str, Callable[..., int]] = {
    "adder": _adder,
    "multiplier": _multiplier,
    "logic": _logic,
    "comparator": _comparator,
    "selector": _selector,
    "shifter": _shifter,
    "divider": _divider,
    "counter": _counter,
    "encoder": _encoder,
    "table": _table,
}


def mux_cost(legs: int, wired: int, several: int, zeros: int, set_bits: int) -> int:
    """A port with `legs` wires in all. The masks say which of its bits have a wire, several
    wires, a constant zero and a constant one."""
    direct = wired & ~(several | zeros | set_bits)
    return (
        LEG * legs
        - (LEG - GATE) * wired.bit_count()
        - GATE * direct.bit_count()
        + GATE * (set_bits & (several | wired & zeros)).bit_count()
        + 2 * (set_bits & zeros & ~wired).bit_count()
    )


def literals_cost(values: Sequence[int], width: int) -> int:
    """Choosing among constants: a switch bit for each, and an "or" for each distinct column."""
    columns = {tuple(value >> i & 1 for value in values) for i in range(width)}
    return SETTING * len(values) + sum((LEG - GATE) * max(sum(each) - 1, 0) for each in columns)


def streamer_cost(width: int) -> int:
    return STREAMER + STREAMER_BIT * storage_bits(width)

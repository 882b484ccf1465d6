"""The steps that float units are made of. Each is a few word-wide cells, which simulate quickly."""

from collections.abc import Sequence
from functools import partial, reduce

from npu_compile.hardware.pe.netlist import Netlist, padded, significant
from npu_compile.kernel.bits import ONE, ZERO, Bits, inverted, literal, value_of


def every(net: Netlist, *bits: int) -> int:
    return reduce(partial(net.bit, "and"), bits)


def some(net: Netlist, *bits: int) -> int:
    return reduce(partial(net.bit, "or"), bits)


def choose(net: Netlist, condition: int, if_true: int, if_false: int) -> int:
    return net.mux(condition, (if_true,), (if_false,))[0]


def equal(net: Netlist, a: Bits, b: Bits) -> int:
    return net.cell("eq", (a, b), 1)[0]


def less(net: Netlist, a: Bits, b: Bits) -> int:
    """Compares unsigned vectors of one width."""
    return net.cell("slt", ((*a, ZERO), (*b, ZERO)), 1)[0]


def total(
    net: Netlist, width: int, constant: int, plus: Sequence[Bits], minus: Sequence[Bits] = ()
) -> Bits:
    """The sum of a constant and unsigned vectors, less some others, in two's complement."""
    rows = [padded(row, width) for row in plus] + [inverted(padded(row, width)) for row in minus]
    constant += len(minus) + sum(value_of(row) or 0 for row in rows)
    varying = [row for row in rows if value_of(row) is None]
    return net.sum([*varying, literal(constant, width)], width)


def negated_if(net: Netlist, bits: Bits, negative: int) -> Bits:
    return net.sum([net.flipped(bits, negative), (negative,)], len(bits))


def shifted(net: Netlist, operation: str, bits: Bits, amount: Bits) -> Bits:
    """Shifts by "shl" or "shru". Any unsigned amount will do: a long one leaves zero."""
    steps = (len(bits) - 1).bit_length()
    most = steps  # A shifter that is too slow for half a stage is made of several.
    while most > 1 and 2 * net.delays.shifter(most) > net.grain:
        most -= 1
    moved = bits
    for low in reversed(range(0, steps, max(most, 1))):
        part = (ZERO,) * low + amount[low : min(low + most, steps)]
        if any(part):
            moved = net.cell(operation, (moved, padded(part, len(bits))), len(bits))
    return net.masked(moved, net.any(amount[steps:]) ^ 1)


def aligned(net: Netlist, bits: Bits, amount: Bits) -> Bits:
    """Shifts right, and adds a lowest, "sticky" bit that is set if a set bit was lost."""
    kept = shifted(net, "shl", (ONE,) * len(bits), amount)
    return (net.any(net.gate("and", bits, inverted(kept))), *shifted(net, "shru", bits, amount))


def jammed(net: Netlist, bits: Bits, kept: int) -> Bits:
    """The top `kept` bits, above a sticky bit for the rest."""
    bits = (ZERO,) * (kept - len(bits)) + bits
    return (net.any(bits[:-kept]), *bits[-kept:])


def normalised(
    net: Netlist, bits: Bits, reach: int, kept: int, room: Bits | None = None
) -> tuple[Bits, Bits]:
    """Shifts out leading zeros, of which there are at most `reach`, but no more than `room`.

    Returns the top `kept` bits above a sticky bit, and the distance.
    """
    steps = reach.bit_length()
    # While the distance agrees with the upper bits of `room`, a step needs the next one set.
    tight = ZERO if room is None else net.any(room[steps:]) ^ 1
    distance: Bits = ()
    for step, allowed in reversed(list(enumerate(padded(room or (), steps)))):
        far = 1 << step
        takes = every(net, net.any(bits[-far:]) ^ 1, some(net, tight ^ 1, allowed))
        tight = every(net, tight, some(net, takes, allowed ^ 1))
        bits = net.mux(takes, (ZERO,) * far + bits[:-far], bits)
        if len(bits) > kept + far:
            bits = jammed(net, bits, kept + far - 1)
        distance = (takes, *distance)
    return jammed(net, bits, kept), distance


def reduced(net: Netlist, rest: Bits, trial: Bits) -> tuple[int, Bits]:
    """Takes one step of a long division or root. Gives whether `trial` fits, and what is left."""
    if trial[0] == ZERO:  # A constant such as 3.0 ends in zeros.
        fits, upper = reduced(net, rest[1:], trial[1:])
        return fits, (rest[0], *upper)
    width = max(len(significant(rest)), len(significant(trial)))
    *left, borrow = net.add(padded(rest, width + 1), padded(trial, width + 1), ONE, width + 1)
    return borrow ^ 1, net.mux(borrow, padded(rest, width), tuple(left))

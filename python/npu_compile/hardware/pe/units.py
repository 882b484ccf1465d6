"""The gates of each kind of unit, and of the multiplexers in front of them."""

from collections.abc import Callable, Collection

from npu_compile.hardware.pe.multiplier import NARROW, multiply
from npu_compile.hardware.pe.netlist import Division, Netlist, padded, significant
from npu_compile.hardware.pe.words import negated_if
from npu_compile.kernel.bits import ONE, ZERO, Bits, inverted, resized
from npu_compile.kernel.operations import ORDERS


class Switch:
    """Decodes a switch, whose bit k - 1 is set for option k, and no bit for option 0."""

    def __init__(self, net: Netlist, bits: Bits) -> None:
        self.net, self.bits = net, bits

    def picks(self, options: Collection[int]) -> int:
        """A bit that is set when the switch is at one of `options`."""
        first = 0 in options
        # Option 0 has no bit, so a set that holds it is decoded as "none of the others".
        deciding = [bit for k, bit in enumerate(self.bits, 1) if (k in options) != first]
        return self.net.any(deciding) ^ first


def multiplex(net: Netlist, options: tuple[Bits, ...], switch: Switch) -> Bits:
    """Builds an and-or multiplexer. A wire that several options have at one bit is gated once."""
    if len(options) <= 2:
        return net.mux(switch.picks([1]), options[-1], options[0])
    legs = []
    columns = list(zip(*options, strict=True))
    for number, option in enumerate(options):
        wires = tuple(
            bit if bit > ONE and column.index(bit) == number else ZERO
            for bit, column in zip(option, columns, strict=True)
        )
        enables = tuple(
            switch.picks([k for k, other in enumerate(column) if other == bit]) if bit else ZERO
            for bit, column in zip(wires, columns, strict=True)
        )
        legs.append(net.gate("and", wires, enables))
        constant = tuple(int(bit == ONE) for bit in option)
        if any(constant):
            operands = (switch.picks([number]),), constant, (ZERO,) * len(option)
            legs.append(net.cell("mux", operands, len(option)))
    chosen = net.union([leg for leg in legs if any(leg)])
    return tuple(
        column[0] if len(set(column)) == 1 else bit
        for bit, column in zip(chosen, columns, strict=True)
    )


class Modes:
    """Tells a unit which mode it is in. The answer is a constant where it always is the same."""

    def __init__(self, modes: tuple[str, ...], switch: Switch) -> None:
        self.modes, self.switch = modes, switch

    def __call__(self, *wanted: str) -> int:
        return self.switch.picks([k for k, mode in enumerate(self.modes) if mode in wanted])


def _adder(net: Netlist, mode: Modes, width: int, a: Bits, b: Bits) -> Bits:
    return net.add(a, b, mode("sub"), width)


def _multiplier(net: Netlist, _: Modes, width: int, a: Bits, b: Bits) -> Bits:
    return multiply(net, a, b, width)


def _logic(net: Netlist, mode: Modes, width: int, a: Bits, b: Bits) -> Bits:
    a, b = resized(a, width), resized(b, width)
    if len(mode.modes) == 1:
        return net.gate(mode.modes[0], a, b)
    both, some = net.gate("and", a, b), net.gate("or", a, b)
    if "and" in mode.modes:
        some = net.gate("or", both, net.masked(some, mode("or", "xor")))
    return net.gate("and", some, inverted(net.masked(both, mode("xor"))))


def _comparator(net: Netlist, mode: Modes, width: int, a: Bits, b: Bits) -> Bits:
    length = max(len(a), len(b))
    a, b = resized(a, length), resized(b, length)
    or_equal = mode("le", "gt")
    x, y = ((ZERO, *a), (or_equal, *b)) if or_equal else (a, b)
    wide = sum(min(pair) > ONE for pair in zip(a, b, strict=True)) > NARROW
    plain = net.in_array or net.fpga or not wide or mode("eq", "ne")
    less = net.cell("slt", (x, y), 1) if plain else _less(net, x, y)
    answer = net.mux(mode(*ORDERS), less, net.cell("eq", (a, b), 1))
    return net.flipped(answer, mode("gt", "ge", "ne")) * width


def _less(net: Netlist, a: Bits, b: Bits) -> Bits:
    """A carry tree of and-or gates, a quarter smaller than what synthesis makes of `<`."""
    x, y = (*inverted(a[:-1]), a[-1]), (*b[:-1], b[-1] ^ 1)
    less, at_most = net.gate("and", x, y), net.gate("or", x, y)
    for level in range((len(a) - 1).bit_length()):
        span = 1 << level  # Each bit now also answers for the `span` bits below it.
        less = less[:span] + net.gate(
            "or", less[span:], net.gate("and", at_most[span:], less[:-span])
        )
        at_most = at_most[:span] + net.gate("and", at_most[span:], at_most[:-span])
    return less[-1:]


def _selector(net: Netlist, _: Modes, width: int, condition: Bits, a: Bits, b: Bits) -> Bits:
    return net.mux(condition[0], resized(a, width), resized(b, width))


def _shifter(net: Netlist, mode: Modes, width: int, a: Bits, amount: Bits) -> Bits:
    """A funnel that shifts right, the longest step first. To go left, it starts further up."""
    amount, left = significant(amount), mode("shl")
    reach = (1 << len(amount)) - 1
    bits = net.mux(left, resized((ZERO,) * reach + a, width + reach), resized(a, width + reach))
    for position, step in reversed(list(enumerate(net.flipped(amount, left)))):
        distance = 1 << position
        bits = net.mux(step, bits[distance:], bits[:-distance])
    return bits


def _divider(net: Netlist, mode: Modes, width: int, a: Bits, b: Bits) -> Bits:
    """Divides the magnitudes by long division, and then applies the sign and the rounding."""
    quotient, remainder = _long_division(net, _magnitude(net, a), _magnitude(net, b))
    differ = net.bit("xor", a[-1], b[-1])
    (outwards,) = net.mux(differ, (mode("floordiv"),), (mode("ceildiv"),))
    rounds = net.bit("and", outwards, net.any(remainder))
    size = net.mux(mode("rem"), padded(remainder, width), padded(quotient, width))
    (negative,) = net.mux(mode("rem"), a[-1:], (differ,))
    return net.sum([net.flipped(size, negative), (net.bit("xor", negative, rounds),)], width)


def _magnitude(net: Netlist, bits: Bits) -> Bits:
    return significant(negated_if(net, bits, bits[-1]))


def _long_division(net: Netlist, dividend: Bits, divisor: Bits) -> tuple[Bits, Bits]:
    """Each step is only as wide as the remainder can be by then."""
    quotient: Bits = ()
    remainders: list[Bits] = [()]
    for bit in reversed(dividend):
        partial = (bit, *remainders[-1])
        width = len(partial)
        *less, borrow = net.add((*partial, ZERO), (*divisor[:width], ZERO), ONE, width + 1)
        fits = net.bit("or", borrow, net.any(divisor[width:])) ^ 1
        kept = min(width, len(divisor))
        remainders.append(net.mux(fits, tuple(less[:kept]), partial[:kept]))
        quotient = (fits, *quotient)
    net.landmarks.append(Division(dividend, divisor, quotient, tuple(remainders[1:])))
    return quotient, remainders[-1]


def _counter(net: Netlist, _: Modes, width: int, a: Bits) -> Bits:
    return net.sum([(bit,) for bit in a], width)


def _encoder(net: Netlist, _: Modes, width: int, a: Bits) -> Bits:
    return padded(_lowest_one(net, significant(a))[1], width)


def _lowest_one(net: Netlist, bits: Bits) -> tuple[int, Bits]:
    """Whether there is a one, and if so where the lowest is."""
    if len(bits) == 1:
        return bits[0], ()
    half = 1 << (len(bits) - 1).bit_length() - 1
    (in_low, low), (in_high, high) = _lowest_one(net, bits[:half]), _lowest_one(net, bits[half:])
    position = net.mux(in_low, low, padded(high, len(low)))
    return net.bit("or", in_low, in_high), (*position, in_low ^ 1)


UNITS: dict[str, Callable[..., Bits]] = {
    "adder": _adder,
    "multiplier": _multiplier,
    "logic": _logic,
    "comparator": _comparator,
    "selector": _selector,
    "shifter": _shifter,
    "divider": _divider,
    "counter": _counter,
    "encoder": _encoder,
}

"""Multipliers as rows and a tree of full adders: smaller than what synthesis makes of `*`,
and open to a pipeline register at every level."""

from npu_compile.hardware.pe.netlist import Netlist, Product, padded
from npu_compile.kernel.bits import (
    ONE,
    ZERO,
    Bits,
    inverted,
    literal,
    resized,
    signed_digits,
    trimmed,
    unsigned,
    value_of,
)
from npu_compile.pe.cost import multiplier_plan
from npu_compile.pe.units import Shape

NARROW = 9  # An operand of so many bits holds a byte of either sign.
MOST_SLICES = 4
CHEAP_ROWS = 3  # A product of so few rows is not worth a DSP block.


def multiply(net: Netlist, a: Bits, b: Bits, width: int) -> Bits:
    a, b = trimmed(a[:width]), trimmed(b[:width])
    if net.in_array and max(len(a), len(b)) <= NARROW and _fits(net, len(a), len(b)):
        # There are hundreds of these, and `*` is one instruction to a simulator.
        return net.cell("mul", (resized(a, width), resized(b, width)), width)
    if net.fpga and min(map(_rows, (a, b))) > CHEAP_ROWS:
        if ZERO in (a[0], b[0]):  # Behind low zeros, Yosys no longer sees a sign's extension.
            return (ZERO, *multiply(net, *((a, b[1:]) if a[0] else (a[1:], b)), width - 1))
        exact = min(width, len(a) + len(b))
        return resized(net.cell("mul", (resized(a, exact), resized(b, exact)), exact), width)
    product = net.sum(_tree(net, a, b, width), width)
    net.landmarks.append(Product(a, b, product))
    return product


def _rows(factor: Bits) -> int:
    value = value_of(factor)
    return sum(map(bool, factor)) if value is None else len(list(signed_digits(value)))


def add_to_product(net: Netlist, product: Bits, addend: Bits, width: int) -> Bits:
    """Adds to a product that nothing else reads. If it is the low bits of a tree, the addend is one
    more row of that tree: a row of full adders is smaller and faster than a second adder."""
    product, addend = resized(product, width), resized(addend, width)
    for made in net.landmarks:
        if isinstance(made, Product) and made.result[:width] == product and not any(made.addend):
            rows = [*_tree(net, made.a, made.b, len(made.result)), addend]
            total = net.sum(net.compressed(rows, width), width)
            net.landmarks.append(Product(made.a, made.b, total, addend))
            return total
    return net.sum([product, addend], width)


def multiply_significands(net: Netlist, a: Bits, b: Bits) -> Bits:
    """Multiplies unsigned vectors. A lane may hold dozens of these, and `*` simulates fastest, so
    it is used, cut into slices that fit a stage. Very short stages and constants get a tree."""
    if ZERO in (a[0], b[0]) and any(a) and any(b):  # A widened float ends in zeros.
        return (ZERO, *multiply_significands(net, *((a, b[1:]) if a[0] else (a[1:], b))))
    width = len(a) + len(b)
    if value_of(a) is None and value_of(b) is None:
        if net.fpga:
            return _times(net, a, b)
        for size in (-(-len(b) // slices) for slices in range(1, MOST_SLICES + 1)):
            if _fits(net, len(a), size):
                rows = [
                    (ZERO,) * low + _times(net, a, b[low : low + size])
                    for low in range(0, len(b), size)
                ]
                return net.sum(rows, width)
    return net.sum(_tree(net, unsigned(a), unsigned(b), width), width)


def _fits(net: Netlist, a: int, b: int) -> bool:
    """Whether a `*` of so many bits fits a stage."""
    return net.delays.fan_out(max(a, b)) + net.delays.multiplier(min(a, b), a + b) <= net.grain


def _times(net: Netlist, a: Bits, b: Bits) -> Bits:
    width = len(a) + len(b)
    return net.cell("mul", (padded(a, width), padded(b, width)), width)


def _tree(net: Netlist, a: Bits, b: Bits, width: int) -> list[Bits]:
    """Gives at most two rows, whose sum is the product."""
    for one, other in ((a, b), (b, a)):
        if one[0] == ZERO and value_of(one) is None and width > 1:  # Booth would invert the zeros.
            return [(ZERO, *row) for row in _tree(net, one[1:], other, width - 1)]
    plan = multiplier_plan(Shape.of([a]), Shape.of([b]), width)
    rows = Rows(net, width)
    (rows.booth if plan.booth else rows.plain)(*((b, a) if plan.swapped else (a, b)))
    return net.compressed([*rows.rows, literal(rows.constant, width)], width)


class Rows:
    """The partial products of `a * b`, as unsigned rows and one constant."""

    def __init__(self, net: Netlist, width: int) -> None:
        self.net, self.width = net, width
        self.rows: list[Bits] = []
        self.constant = 0

    def plain(self, a: Bits, b: Bits) -> None:
        """Adds a row for each bit of `b`, or for each signed digit if `b` is a constant."""
        if (factor := value_of(b)) is not None:
            digits = [(position, sign, ONE) for position, sign in signed_digits(factor)]
        else:
            digits = [(j, -1 if j == len(b) - 1 else 1, bit) for j, bit in enumerate(b) if bit]
        for position, sign, enable in digits:
            if position < self.width:
                row = self.net.masked(a[: self.width - position], enable)
                self.constant += (sign < 0) << position
                self._add((ZERO,) * position + (inverted(row) if sign < 0 else row))

    def booth(self, a: Bits, b: Bits) -> None:
        """Adds a row for each two bits of `b`, which stand for a digit from -2 to 2."""
        net = self.net
        # Only the even bits of these vectors are read, but whole words simulate faster than bits.
        low, negative = (ZERO, *b[:-1]), (*b[1:], b[-1])
        once = net.gate("xor", low, b)
        twice = net.gate("and", net.gate("xor", negative, b), inverted(once))
        first = net.masked(once, a[0])
        carries = net.gate("and", negative, inverted(first))
        carry: Bits = ()  # It completes the last row's negation, in the gap below the next row.
        for at in range(0, len(b), 2):
            wide = resized(a, min(len(a) + 1, self.width - at))
            size = net.gate("or", net.masked(wide[1:], once[at]), net.masked(wide[:-1], twice[at]))
            self._add((*carry, first[at], *net.flipped(size, negative[at])))
            carry = (ZERO,) * (at + 1) + (carries[at],)
        self.rows.append(carry)

    def _add(self, row: Bits) -> None:
        """A signed row is not extended: its sign is inverted, and the constant makes up for it."""
        if len(row) < self.width and row[-1] != ZERO:
            self.constant -= 1 << len(row) - 1
            row = (*row[:-1], row[-1] ^ 1)
        self.rows.append(row)

"""A kernel as units and the wiring between them, with every value as narrow as its range allows."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from npu_compile.kernel.bits import (
    ONE,
    ZERO,
    Bits,
    bounds,
    index_of,
    literal,
    ones,
    resized,
    signed_digits,
    signed_width,
    source_of,
    trimmed,
    unsigned,
    value_of,
    wire,
)
from npu_compile.kernel.evaluate import compute_floats
from npu_compile.kernel.formats import FORMATS
from npu_compile.kernel.operations import DIVISIONS, bit_width
from npu_compile.pe.float_units import FLOAT_MODES
from npu_compile.pe.units import KINDS, MIRRORED, OPPOSITE, SCALARS, Need, needs

STREAM, REGISTER = "stream", "register"
Range = tuple[int, int]


@dataclass(frozen=True)
class UnitNode:
    mode: str  # An input has STREAM or REGISTER in place of a unit's mode.
    operands: tuple[Bits, ...]
    value: Bits  # These are its output wires, with ZERO for a sign that is known to be clear.
    any_tie: bool = False  # The comparison's answer for equal operands does not matter.


@dataclass(frozen=True)
class UnitGraph:
    """The kernel's inputs come first, under their own numbers."""

    nodes: tuple[UnitNode, ...]
    results: tuple[Bits, ...]

    def used_bits(self) -> list[int]:
        """Gives each node a mask of the bits on which a result depends."""
        used = [0] * len(self.nodes)

        def use(wanted: Iterable[Need]) -> None:
            for bits, care in wanted:
                for position, bit in enumerate(bits):
                    if bit > ONE and care >> position & 1:
                        used[source_of(bit)] |= 1 << index_of(bit)

        use(map(Need, self.results))
        for number, node in reversed(list(enumerate(self.nodes))):
            if used[number] and node.operands:
                use(needs(node.mode, node.operands, used[number]))
        return used


class GraphBuilder:
    """Builds exact arithmetic on signed vectors. While `folding`, it prefers wiring to units."""

    def __init__(self) -> None:
        self.nodes: list[UnitNode] = []
        self.folding = True
        self._known: dict[tuple[str, tuple[Bits, ...]], Bits] = {}
        self._ranges: dict[Bits, Range] = {}

    def input(self, kind: str, width: int) -> Bits:
        self.nodes.append(UnitNode(kind, (), wire(len(self.nodes), width)))
        return self.nodes[-1].value

    def range(self, bits: Bits) -> Range:
        return self._ranges.get(bits) or bounds(bits)

    def add(self, a: Bits, b: Bits) -> Bits:
        if self.folding and all(ZERO in pair for pair in _columns(a, b)):
            return self.logic("or", a, b)
        (a_low, a_high), (b_low, b_high) = self.range(a), self.range(b)
        return self._node("add", (a, b), (a_low + b_low, a_high + b_high))

    def subtract(self, a: Bits, b: Bits) -> Bits:
        if self.folding and all(x == ONE or y in (ZERO, x) for x, y in _columns(a, b)):
            return self.logic("xor", a, b)  # Nothing is ever borrowed.
        if (value := value_of(b)) is not None:
            return self.add(a, literal(-value))
        (a_low, a_high), (b_low, b_high) = self.range(a), self.range(b)
        return self._node("sub", (a, b), (a_low - b_high, a_high - b_low))

    def multiply(self, a: Bits, b: Bits, most_terms: int) -> Bits:
        """A constant factor with few enough signed digits becomes shifts and adds."""
        # Closer ranges than the bits show would save next to nothing, and be hard to prove.
        products = [x * y for x in bounds(a) for y in bounds(b)]
        for variable, other in ((a, b), (b, a)):
            factor = value_of(other)
            if self.folding and factor is not None and len(signed_digits(factor)) <= most_terms:
                return self._scaled(variable, factor)
        return self._node("mul", (a, b), (min(products), max(products)))

    def logic(self, mode: str, a: Bits, b: Bits) -> Bits:
        folded = [fold_bit(mode, x, y) for x, y in _columns(a, b)]
        return self._bitwise(mode, (a, b), folded)

    def select(self, condition: int, a: Bits, b: Bits, span: Range | None = None) -> Bits:
        if condition <= ONE:
            return a if condition else b
        if condition & 1:
            condition, a, b = condition ^ 1, b, a
        folded = [
            x if x == y else condition ^ y if max(x, y) <= ONE else None for x, y in _columns(a, b)
        ]
        (a_low, a_high), (b_low, b_high) = self.range(a), self.range(b)
        span = span or (min(a_low, b_low), max(a_high, b_high))
        return self._bitwise("select", ((condition,), a, b), folded, span)

    def compare(self, mode: str, a: Bits, b: Bits, any_tie: bool = False) -> int:
        if mode in ("le", "ge", "ne"):
            return self.compare(OPPOSITE[mode], a, b) ^ 1
        if a == b:
            return int(mode == "eq")
        if _rank(b) < _rank(a):
            mode, a, b = MIRRORED.get(mode, mode), b, a
        if self.folding and (known := self._decided(mode, a, b)) is not None:
            return known
        made = len(self.nodes)
        (answer,) = self._node(mode, (a, b), (-1, 0))
        if answer > ONE:
            node = self.nodes[number := source_of(answer)]
            self.nodes[number] = replace(node, any_tie=any_tie and (number == made or node.any_tie))
        return answer

    def extreme(self, mode: str, a: Bits, b: Bits) -> Bits:
        """Builds a "min" or a "max". The two of one pair of values share their comparison."""
        pick = min if mode == "min" else max
        (a_low, a_high), (b_low, b_high) = self.range(a), self.range(b)
        a, b = sorted((a, b), key=_rank)
        if_less, otherwise = (a, b) if mode == "min" else (b, a)
        span = pick(a_low, b_low), pick(a_high, b_high)
        return self.select(self.compare("lt", a, b, any_tie=True), if_less, otherwise, span)

    def shift(self, mode: str, a: Bits, amount: Bits) -> Bits:
        if self.folding and (distance := value_of(amount)) is not None:
            return shifted(a, distance if mode == "shl" else -distance)
        ends = [SCALARS[mode].compute(x, y) for x in self.range(a) for y in self.range(amount)]
        return self._node(mode, (a, amount), (min(ends), max(ends)))

    def divide(self, mode: str, a: Bits, b: Bits) -> Bits:
        divisor = value_of(b)
        if self.folding and divisor is not None and divisor > 0 and divisor.bit_count() == 1:
            return self._halved(mode, a, divisor.bit_length() - 1)
        (a_low, a_high), (b_low, b_high) = bounds(a), bounds(b)
        if mode == "rem":
            most = max(-b_low, b_high, 1) - 1
            span = max(min(a_low, 0), -most), min(max(a_high, 0), most)
        else:
            divisors = [y for y in (b_low, -1, 1, b_high) if y and b_low <= y <= b_high] or [1]
            ends = [SCALARS[mode].compute(x, y) for x in (a_low, a_high) for y in divisors]
            span = min(ends), max(ends)
        return self._node(mode, (a, b), span)

    def count(self, bits: Bits) -> Bits:
        """Counts the ones among `bits`."""
        if (value := value_of(unsigned(bits))) is not None:
            return literal(value.bit_count())
        return self._node("count", (unsigned(bits),), (0, sum(bit != ZERO for bit in bits)))

    def trailing_zeros(self, bits: Bits) -> Bits:
        """An extra one above `bits` ends the count at their width, even on a wider unit."""
        stopped = (*bits, ONE, ZERO)
        if (value := value_of(stopped)) is not None:
            return literal((value & -value).bit_length() - 1)
        return self._node("trailing", (stopped,), (0, len(bits)))

    def look_up(self, index: Bits, width: int) -> Bits:
        """Firmware loads the table, so even a constant index takes a unit."""
        value = wire(len(self.nodes), width)
        self.nodes.append(UnitNode("lookup", (unsigned(index),), value))
        return value

    def floating(self, mode: str, *operands: Bits) -> Bits:
        """What a float unit gives, at the full width of its result."""
        given, result = FLOAT_MODES[mode].types
        operands, width = tuple(map(trimmed, operands)), bit_width(result)
        values = [value for value in map(value_of, operands) if value is not None]
        if len(values) == len(operands):
            if given in FORMATS:
                values = [value & ones(bit_width(given)) for value in values]
            arrays = [np.array([value], object) for value in values]
            return literal(int(compute_floats(SCALARS[mode], arrays, given, result)[0]), width)
        if mode in MIRRORED and _rank(operands[1]) < _rank(operands[0]):
            mode, operands = MIRRORED[mode], operands[::-1]
        return resized(self._node(mode, operands, (-1 << width - 1, ones(width - 1))), width)

    def _decided(self, mode: str, a: Bits, b: Bits) -> int | None:
        """A comparison that needs no comparator: the ranges settle it, or the sign does."""
        (a_low, a_high), (b_low, b_high) = self.range(a), self.range(b)
        if a_high < b_low or a_low > b_high:
            return int(SCALARS[mode].compute(a_low, b_low))
        if (mode == "lt" and a_low == b_high) or (mode == "gt" and a_high == b_low):
            return ZERO
        if (mode, b) in (("lt", (ZERO,)), ("gt", (ONE,))):
            return a[-1] ^ b[0]
        return None

    def _scaled(self, a: Bits, factor: int) -> Bits:
        if not factor:
            return (ZERO,)
        size, position, sign = self._terms(a, signed_digits(factor))
        return shifted(size if sign > 0 else self.subtract((ZERO,), size), position)

    def _terms(self, a: Bits, digits: list[tuple[int, int]]) -> tuple[Bits, int, int]:
        """Sums `a` times each digit in a balanced tree, and gives (value, shift, sign)."""
        if len(digits) == 1:
            return a, *digits[0]
        half = len(digits) // 2
        low, position, sign = self._terms(a, digits[:half])
        high, high_position, high_sign = self._terms(a, digits[half:])
        high = shifted(high, high_position - position)
        if sign == high_sign:
            return self.add(low, high), position, sign
        return self.subtract(*((low, high) if sign > 0 else (high, low))), position, 1

    def _halved(self, mode: str, a: Bits, times: int) -> Bits:
        rounds_up = {"floordiv": ZERO, "ceildiv": ONE}.get(mode, a[-1])
        quotient = shifted(self.add(a, unsigned((rounds_up,) * times)), -times)
        return self.subtract(a, shifted(quotient, times)) if mode == "rem" else quotient

    def _bitwise(
        self,
        mode: str,
        operands: tuple[Bits, ...],
        folded: list[int | None],
        span: Range | None = None,
    ) -> Bits:
        known = tuple(bit for bit in folded if bit is not None)
        if len(known) == len(folded) and (self.folding or max(known) <= ONE):
            return trimmed(known)
        if span is None:
            half = 1 << len(folded) - 1
            span = (0 if folded[-1] == ZERO else -half), half - 1
        return self._node(mode, operands, span)

    def _node(self, mode: str, operands: tuple[Bits, ...], span: Range) -> Bits:
        values = [value_of(operand) for operand in operands]
        if None not in values and not (mode in DIVISIONS and values[1] == 0):
            exact = int(SCALARS[mode].compute(*values))
            return literal(-exact if KINDS[mode] == "comparator" else exact)
        key = mode, (tuple(sorted(operands)) if SCALARS[mode].commutative else operands)
        if key not in self._known:
            low, high = span
            own = wire(len(self.nodes), max(signed_width(low), signed_width(high)))
            value = own if low < 0 else (*own[:-1], ZERO)
            self.nodes.append(UnitNode(mode, operands, value))
            self._known[key] = value
            self._ranges[value] = span
        return self._known[key]


def shifted(bits: Bits, left: int) -> Bits:
    return trimmed((ZERO,) * left + bits if left >= 0 else bits[-left:] or bits[-1:])


def fold_bit(mode: str, x: int, y: int) -> int | None:
    """One bit of "and", "or" or "xor", if it needs no gate."""
    x, y = min(x, y), max(x, y)
    if mode == "xor":
        return y ^ x if x <= ONE or x | 1 == y | 1 else None
    dominant = ZERO if mode == "and" else ONE
    if dominant in (x, y) or x == y ^ 1:
        return dominant
    return y if x in (y, dominant ^ 1) else None


def _rank(bits: Bits) -> tuple[bool, Bits]:
    """Orders a comparison's operands, a constant last."""
    return max(bits) <= ONE, bits


def _columns(a: Bits, b: Bits) -> list[tuple[int, int]]:
    width = max(len(a), len(b))
    return list(zip(resized(a, width), resized(b, width), strict=True))

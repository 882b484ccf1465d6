"""Proves that gates and adders multiply, by rewriting a polynomial from the result backwards.

No SAT solver shows two wide multipliers equal in useful time; this takes a moment.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import product

from npu_compile.hardware.pe.netlist import Cell, Product
from npu_compile.kernel.bits import ONE, ZERO, Bits, bounds, ones, source_of, trimmed, wire

MOST_TERMS = 200_000  # A polynomial that grows past this is given up.
Monomial = frozenset[int]
Terms = list[tuple[Monomial, int]]


def _terms(bit: int) -> Terms:
    if bit <= ONE:
        return [(Monomial(), 1)] * bit
    return [(Monomial(), 1), (Monomial([bit ^ 1]), -1)] if bit & 1 else [(Monomial([bit]), 1)]


def _times(a: Terms, b: Terms, factor: int = 1) -> Terms:
    return [(x | y, factor * m * n) for (x, m), (y, n) in product(a, b)]


def _word(bits: Bits, factor: int = 1) -> Terms:
    return [(x, factor * n << i) for i, bit in enumerate(bits) for x, n in _terms(bit)]


def _signed_word(bits: Bits, factor: int = 1) -> Terms:
    return _word(bits[:-1], factor) + _word(bits[-1:], -factor << len(bits) - 1)


class Polynomial:
    """A polynomial whose variables are bits, with coefficients modulo 2 ** width."""

    def __init__(self, width: int, terms: Terms) -> None:
        self.width = width
        self.terms: dict[Monomial, int] = {}
        self.holding: dict[int, set[Monomial]] = defaultdict(set)  # It may list old terms too.
        self.add(terms)

    def add(self, terms: Iterable[tuple[Monomial, int]]) -> None:
        for monomial, coefficient in terms:
            if total := self.terms.pop(monomial, 0) + coefficient & ones(self.width):
                self.terms[monomial] = total
                for bit in monomial:
                    self.holding[bit].add(monomial)

    def take(self, bit: int) -> Terms:
        """Removes the terms that have `bit`, and returns what it was multiplied by."""
        found = self.holding.pop(bit, ())
        return [(each - {bit}, self.terms.pop(each)) for each in found if each in self.terms]

    def coefficient(self, bit: int) -> int:
        return self.terms.get(Monomial([bit]), 0)


def multiplies(cells: Sequence[Cell], claim: Product) -> bool:
    """Whether the result is the product and the addend, for any values of the operands' bits."""
    a, b, result, addend = claim
    difference = Polynomial(
        len(result),
        _word(result) + _word(addend, -1) + _times(_signed_word(a), _signed_word(b), -1),
    )
    free = {bit & ~1 for bit in a + b + addend}
    for number in reversed(range(source_of(max(result)) + 1)):
        cell, outputs = cells[number], wire(number, cells[number].width)
        if cell.operation == "add" and free.isdisjoint(outputs):
            # A sum may stand for its rows if it cannot overflow, or if its overflow has no weight.
            weight = difference.coefficient(outputs[0])
            most = sum(bounds((*row, ZERO))[1] for row in cell.operands)
            if not most >> cell.width or not weight << cell.width & ones(len(result)):
                difference.add(_word(outputs, -weight))
                difference.add(term for row in cell.operands for term in _word(row, weight))
        elif cell.operation in ("and", "or", "xor"):
            for output, x, y in zip(outputs, *cell.operands, strict=True):
                if output not in free and (cofactor := difference.take(output)):
                    difference.add(_times(cofactor, _gate(cell.operation, _terms(x), _terms(y))))
        if not 0 < len(difference.terms) < MOST_TERMS:
            break
    return not difference.terms


def _gate(operation: str, x: Terms, y: Terms) -> Terms:
    if operation == "and":
        return _times(x, y)
    return x + y + _times(x, y, -2 if operation == "xor" else -1)


def as_multiple(cells: Sequence[Cell], number: int, width: int, factor: int) -> Bits | None:
    """The signed vector of which an adder's low `width` bits are the odd `factor` times, if any.

    This finds a multiplication by a constant that was built from shifts and adds.
    """
    total = Polynomial(width, _word(wire(number, width)))
    while adders := [n for n in _sources(total) if cells[n].operation in ("add", "sub")]:
        if not any(_expand(total, cells, adder) for adder in sorted(adders, reverse=True)):
            break
        if vector := _quotient(total, factor):
            return vector
    return None


def _sources(total: Polynomial) -> set[int]:
    return {source_of(bit) for monomial in total.terms for bit in monomial}


def _expand(total: Polynomial, cells: Sequence[Cell], number: int) -> bool:
    """Replaces an adder's bits by its operands, if they are read as one number that it equals."""
    outputs = wire(number, cells[number].width)
    weights = [total.coefficient(bit) for bit in outputs]
    length = max(i for i, weight in enumerate(weights) if weight) + 1
    low, high = _range(cells, number)
    for word, least in ((_word, 0), (_signed_word, -1 << length - 1)):
        terms = word(outputs[:length], weights[0])
        wraps = not weights[0] << length & ones(total.width)
        exact = least <= low and high < least + (1 << length)
        if (wraps or exact) and [n & ones(total.width) for _, n in terms] == weights[:length]:
            total.add((monomial, -n) for monomial, n in terms)
            for operand, sign in _addends(cells[number]):
                total.add(_signed_word(operand, sign * weights[0]))
            return True
    return False


def _addends(adder: Cell) -> list[tuple[Bits, int]]:
    signs = (1, -1) if adder.operation == "sub" else (1,) * len(adder.operands)
    return [(trimmed(bits), sign) for bits, sign in zip(adder.operands, signs, strict=True)]


def _range(cells: Sequence[Cell], number: int, depth: int = 6) -> tuple[int, int]:
    """Gives the range of an adder's sum before it wraps."""
    spans = [
        sorted(sign * end for end in _vector_range(cells, bits, depth))
        for bits, sign in _addends(cells[number])
    ]
    return sum(low for low, _ in spans), sum(high for _, high in spans)


def _vector_range(cells: Sequence[Cell], bits: Bits, depth: int) -> tuple[int, int]:
    low, high = bounds(bits)
    source = source_of(bits[0])
    if depth and source >= 0 and cells[source].operation in ("add", "sub"):
        own = wire(source, len(bits))
        if bits in (own, (*own[:-1], ZERO)):
            least, most = _range(cells, source, depth - 1)
            if low <= least and most <= high:
                return least, most
    return low, high


def _quotient(total: Polynomial, factor: int) -> Bits | None:
    inverse = pow(factor, -1, 1 << total.width)
    bits = [ZERO] * total.width
    for monomial, coefficient in total.terms.items():
        weight = coefficient * inverse & ones(total.width)
        for position in (i for i in range(total.width) if weight >> i & 1):
            if bits[position] != ZERO:
                return None
            bits[position] = max(monomial, default=ONE)
    return trimmed(tuple(bits))

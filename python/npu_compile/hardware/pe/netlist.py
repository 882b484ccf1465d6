"""A PE as word-wide gates, each small enough to lie within one pipeline stage."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from heapq import heapify, heappop, heappush
from typing import NamedTuple

from npu_compile.hardware.pe.delays import DELAYS, Delays
from npu_compile.kernel.bits import ONE, ZERO, Bits, literal, resized, sources, wire
from npu_compile.pe.unit_graph import fold_bit

STREAM, REGISTER, SWITCHES = "stream", "register", "switches"
SHIFTS, BITWISE = ("shl", "shru"), ("and", "or", "xor", "mux")
TABLE = "table"  # Its operands are an index and the constant entries.
RAM = "ram"  # Its operands are an index and the stores to a plane of the lanes' table.
SMALLEST_ADDER = 4


@dataclass(frozen=True)
class Cell:
    operation: str  # This is a `comb` operation or predicate, TABLE, or a kind of port.
    operands: tuple[Bits, ...]
    width: int
    name: str
    decodes: bool  # It depends on the switches alone, so it holds still and needs no register.
    depth: int  # So many cells lie between it and the ports.


class Product(NamedTuple):
    """The result is `a * b + addend`."""

    a: Bits
    b: Bits
    result: Bits
    addend: Bits = (ZERO,)

    @property
    def bits(self) -> Bits:
        return self.a + self.b + self.result + self.addend


class Division(NamedTuple):
    """An unsigned division, with the remainder after each of its steps."""

    dividend: Bits
    divisor: Bits
    quotient: Bits
    remainders: tuple[Bits, ...]

    @property
    def bits(self) -> Bits:
        return sum(self.remainders, self.dividend + self.divisor + self.quotient)


class Netlist:
    """Cells in order of definition. Equal cells are one, and constant bits take no gate."""

    def __init__(
        self,
        in_array: bool = False,
        grain: float = math.inf,
        fpga: bool = False,
        delays: Delays = DELAYS,
    ) -> None:
        self.delays = delays
        self.grain = grain  # A stage has so many levels of logic, and slower cells are split.
        self.in_array = in_array  # The PE is in the matrix array.
        self.fpga = fpga  # Products and comparisons stay whole, and tables lie in LUT RAM.
        self.cells: list[Cell] = []
        self.landmarks: list[Product | Division] = []  # A proof looks for lemmas here.
        self.scope = ""  # New cells take this name.
        self._owner = ""
        self._known: dict[tuple[str, tuple[Bits, ...]], Bits] = {}

    def begin(self, name: str) -> None:
        """The cells that follow belong to this unit or port."""
        self.scope = self._owner = name

    def step(self, name: str) -> None:
        """The cells that follow are this step of the unit."""
        self.scope = f"{self._owner}_{name}"

    def input(self, kind: str, name: str, width: int) -> Bits:
        self.cells.append(Cell(kind, (), width, name, kind == SWITCHES, 0))
        return wire(len(self.cells) - 1, width)

    def cell(self, operation: str, operands: Sequence[Bits], width: int) -> Bits:
        key = operation, tuple(operands)
        if key not in self._known:
            inputs = [self.cells[n] for bits in operands for n in sources(bits)]
            decodes = all(each.decodes for each in inputs)
            depth = 0 if decodes else 1 + max(each.depth for each in inputs)
            self.cells.append(Cell(*key, width, self.scope, decodes, depth))
            self._known[key] = wire(len(self.cells) - 1, width)
        return self._known[key]

    def gate(self, operation: str, a: Bits, b: Bits) -> Bits:
        """An "and", "or" or "xor" of vectors of one width."""
        folded = [fold_bit(operation, x, y) for x, y in zip(a, b, strict=True)]
        return self._bitwise(operation, (), (a, b), folded)

    def mux(self, condition: int, if_true: Bits, if_false: Bits) -> Bits:
        if condition <= ONE:
            return if_true if condition else if_false
        folded = [x if x == y else None for x, y in zip(if_true, if_false, strict=True)]
        return self._bitwise("mux", ((condition,),), (if_true, if_false), folded)

    def _bitwise(
        self,
        operation: str,
        controls: tuple[Bits, ...],
        operands: tuple[Bits, Bits],
        folded: list[int | None],
    ) -> Bits:
        """Makes one cell for the span that needs gates. Equal columns, such as copies of a sign,
        give one bit, so that no register holds it twice."""
        columns = list(zip(*operands, strict=True))
        firsts: dict[tuple[int, int], int] = {}
        for position, (column, bit) in enumerate(zip(columns, folded, strict=True)):
            if bit is None:
                firsts.setdefault(column, position)
        low, high = min(firsts.values(), default=0), max(firsts.values(), default=0) + 1
        spans = [operand[low:high] for operand in operands]
        made = self.cell(operation, (*controls, *spans), high - low) if firsts else ()
        return tuple(
            made[firsts[column] - low] if bit is None else bit
            for column, bit in zip(columns, folded, strict=True)
        )

    def table(self, entries: Sequence[int], index: Bits, width: int) -> Bits:
        """Looks up one of `2 ** len(index)` constants."""
        words = [literal(entry, width) for entry in entries]
        if len(set(words)) == 1:
            return words[0]
        if self.delays.table_step * len(index) + self.delays.fan_out(width) > self.grain:
            half = len(entries) // 2
            low, high = (self.table(p, index[:-1], width) for p in (entries[:half], entries[half:]))
            return self.mux(index[-1], high, low)
        made = self.cell(TABLE, (index, *words), width)
        firsts = {(ZERO,) * len(words): ZERO, (ONE,) * len(words): ONE}
        columns = zip(zip(*words, strict=True), made, strict=True)
        return tuple(firsts.setdefault(column, bit) for column, bit in columns)

    def masked(self, bits: Bits, enable: int) -> Bits:
        return self.gate("and", bits, (enable,) * len(bits))

    def flipped(self, bits: Bits, flip: int) -> Bits:
        return self.gate("xor", bits, (flip,) * len(bits))

    def bit(self, operation: str, a: int, b: int) -> int:
        return self.gate(operation, (a,), (b,))[0]

    def any(self, bits: Sequence[int]) -> int:
        open_bits = tuple(dict.fromkeys(bit for bit in bits if bit != ZERO))
        if ONE in open_bits or len(open_bits) < 2:
            return ONE if ONE in open_bits else max(open_bits, default=ZERO)
        return self.cell("eq", (open_bits, (ZERO,) * len(open_bits)), 1)[0] ^ 1

    def union(self, vectors: Sequence[Bits]) -> Bits:
        """The "or" of several vectors. The earliest meet first, and then share their registers."""
        waiting = [(self._depth(bits), bits) for bits in vectors]
        heapify(waiting)
        while len(waiting) > 1:
            both = self.gate("or", heappop(waiting)[1], heappop(waiting)[1])
            heappush(waiting, (self._depth(both), both))
        return waiting[0][1]

    def _depth(self, bits: Bits) -> int:
        return max((self.cells[n].depth for n in sources(bits)), default=0)

    def fits(self, levels: float) -> bool:
        """Whether a cell fits a stage, if its operands have a few loads."""
        return levels + self.delays.fan_out(4) <= self.grain

    def sum(self, rows: Sequence[Bits], width: int) -> Bits:
        """Adds unsigned rows."""
        rows = [row for row in (padded(row, width) for row in rows) if any(row)]
        if len(rows) < 2:
            return rows[0] if rows else (ZERO,) * width
        carries = not any(rows[-1][1:])
        if self.fits(self.delays.rows(len(rows) - carries) + self.delays.adder(width)):
            return self.cell("add", rows, width)
        carry = rows.pop()[0] if carries else ZERO
        return self._in_pieces(self.compressed(rows, width), carry, width)

    def _in_pieces(self, rows: Sequence[Bits], carry: int, width: int) -> Bits:
        """Adds up to two rows with as few adders as fit a stage, and a carry between them."""
        sizes = (-(-width // pieces) for pieces in range(1, width + 1))
        size = next(n for n in sizes if n <= SMALLEST_ADDER or self.fits(self.delays.adder(n + 1)))
        total: Bits = ()
        for low in range(0, width, size):
            length = min(size + 1, width - low)
            parts = [padded(row[low : low + size], length) for row in rows]
            parts = [part for part in (*parts, padded((carry,), length)) if any(part)]
            piece = self.cell("add", parts, length) if len(parts) > 1 else self.sum(parts, length)
            total, carry = total + piece[:size], piece[-1]
        return total

    def compressed(self, rows: Sequence[Bits], width: int) -> list[Bits]:
        """Turns unsigned rows into at most two with the same sum, by a tree of full adders."""
        rows = [row for row in (padded(row, width) for row in rows) if any(row)]
        while len(rows) > 2:
            triples = zip(rows[::3], rows[1::3], rows[2::3], strict=False)
            rest = rows[len(rows) // 3 * 3 :]
            rows = [row for triple in triples for row in self._full_adders(*triple)] + rest
        return rows

    def _full_adders(self, x: Bits, y: Bits, z: Bits) -> tuple[Bits, Bits]:
        """Turns three rows into two. Below the first column of three bits, that takes no gates."""
        width = len(x)
        columns = [
            sorted(column, key=lambda bit: bit == ZERO) for column in zip(x, y, z, strict=True)
        ]
        low = next((i for i, column in enumerate(columns) if all(column)), width)
        x, y, z = x[low:], y[low:], z[low:]
        half = self.gate("xor", x, y)
        carries = self.gate("or", self.gate("and", x, y), self.gate("and", half, z))
        return (
            (*(column[0] for column in columns[:low]), *self.gate("xor", half, z)),
            (*(column[1] for column in columns[:low]), ZERO, *carries)[:width],
        )

    def add(self, a: Bits, b: Bits, subtract: int, width: int) -> Bits:
        """Adds two signed operands, or subtracts them if the bit `subtract` is set."""
        a, b = resized(a, width), resized(b, width)
        if subtract == ONE and self.fits(self.delays.adder(width)):
            return self.cell("sub", (a, b), width)
        return self.sum([a, self.flipped(b, subtract), (subtract,)], width)


def cone(cells: Sequence[Cell], roots: Sequence[Bits]) -> set[int]:
    """Finds the cells that `roots` are computed from."""
    found = {n for bits in roots for n in sources(bits)}
    for number in range(max(found, default=-1), -1, -1):
        if number in found:
            found.update(n for bits in cells[number].operands for n in sources(bits))
    return found


def padded(bits: Bits, width: int) -> Bits:
    """Cuts `bits`, or extends them with zeros."""
    return resized((*bits, ZERO), width)


def significant(bits: Bits) -> Bits:
    """An unsigned vector without its leading zeros."""
    length = len(bits)
    while length > 1 and bits[length - 1] == ZERO:
        length -= 1
    return bits[:length]

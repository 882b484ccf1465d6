"""A PE as word-wide gates, each small enough to lie within one pipeline stage."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from npu_compile.kernel.bits import ONE, ZERO, Bits, resized, sources, wire
from npu_compile.pe.unit_graph import fold_bit

STREAM, REGISTER, SWITCHES = "stream", "register", "switches"
SHIFTS = ("shl", "shru")


@dataclass(frozen=True)
class Cell:
    operation: str  # This is a `comb` operation, a predicate of `comb.icmp`, or a kind of port.
    operands: tuple[Bits, ...]
    width: int
    name: str
    decodes: bool  # It depends on the switches alone, so it holds still and needs no register.

    @property
    def steady(self) -> bool:
        return self.decodes or self.operation == REGISTER

    @property
    def levels(self) -> int:
        """Counts the two-input gates on the cell's longest path."""
        if self.decodes or not self.operands:
            return 0
        if self.operation == "add":
            wide = sum(any(operand[1:]) for operand in self.operands)  # A carry in is free.
            if wide == 1 and len(self.operands) == 2:  # An increment is a tree of "and".
                return (self.width - 1).bit_length() + 2
            rows = max(wide, len(self.operands) - 1)
            return adder_levels(self.width) + compressor_levels(rows)
        if self.operation == "mul":
            rows = min(sum(bit != ZERO for bit in operand) for operand in self.operands)
            return multiplier_levels(rows, self.width)
        if self.operation in SHIFTS:
            return 2 * len(significant(self.operands[1]))
        depth = (len(self.operands[0]) - 1).bit_length()
        if self.operation == "eq" and not sources(self.operands[1]):
            return max(depth, 1)
        fixed = {"sub": adder_levels(self.width), "slt": 2 * depth + 2, "eq": depth + 2}
        return {**fixed, "xor": 2, "mux": 2}.get(self.operation, 1)


def adder_levels(width: int) -> int:
    """Counts the two-input gates on the longest path of a parallel-prefix adder."""
    return 3 * (width - 1).bit_length() + 3


def multiplier_levels(rows: int, width: int) -> int:
    return 1 + compressor_levels(rows) + adder_levels(width)


def compressor_levels(rows: int) -> int:
    return 4 + compressor_levels(rows - rows // 3) if rows > 2 else 0


class Product(NamedTuple):
    a: Bits
    b: Bits
    result: Bits


class Division(NamedTuple):
    """An unsigned division, with the remainder after each of its steps."""

    dividend: Bits
    divisor: Bits
    quotient: Bits
    remainders: tuple[Bits, ...]


class Netlist:
    """Cells in order of definition. Equal cells are one, and constant bits take no gate."""

    def __init__(self, in_array: bool = False, grain: float = math.inf) -> None:
        self.grain = grain  # One stage will have roughly so many gate levels.
        self.in_array = in_array  # The PE is in the matrix array.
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
        self.cells.append(Cell(kind, (), width, name, kind == SWITCHES))
        return wire(len(self.cells) - 1, width)

    def cell(self, operation: str, operands: Sequence[Bits], width: int) -> Bits:
        key = operation, tuple(operands)
        if key not in self._known:
            decodes = all(self.cells[n].decodes for bits in operands for n in sources(bits))
            self.cells.append(Cell(*key, width, self.scope, decodes))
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
        """Makes one cell for the span that needs gates, with plain wires on either side."""
        known = [ZERO if bit is None else bit for bit in folded]
        if None in folded:
            low, high = folded.index(None), len(folded) - folded[::-1].index(None)
            spans = [operand[low:high] for operand in operands]
            known[low:high] = self.cell(operation, (*controls, *spans), high - low)
        return tuple(known)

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
        """The "or" of several vectors, as a balanced tree."""
        if len(vectors) == 1:
            return vectors[0]
        half = len(vectors) // 2
        return self.gate("or", self.union(vectors[:half]), self.union(vectors[half:]))

    def sum(self, rows: Sequence[Bits], width: int) -> Bits:
        """Adds unsigned rows."""
        rows = [row for row in (padded(row, width) for row in rows) if any(row)]
        if len(rows) < 2:
            return rows[0] if rows else (ZERO,) * width
        return self.cell("add", rows, width)

    def add(self, a: Bits, b: Bits, subtract: int, width: int) -> Bits:
        """Adds two signed operands, or subtracts them if the bit `subtract` is set."""
        a, b = resized(a, width), resized(b, width)
        if subtract == ONE:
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

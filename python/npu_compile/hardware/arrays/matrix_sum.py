"""Adds the elements of a matrix PE many at a time, in adders no wider than their sums.

Synthesis makes one tree of full adders from a `+` with many operands and the `*`s among them, so a
sum pays for one carry chain. Signed products are written as Baugh and Wooley do, which spares the
rows that extend a sign. With `s` for a byte's sign bit and `m` for its other seven bits,

    a * b = ma * mb + 2^7 * ~(sb * ma) + 2^7 * ~(sa * mb) + 2^14 * sa * sb - 2 * 2^7 * 127

That leaves one `*`, which is one instruction to a simulator. An FPGA's DSP block takes the signs
too, so for one of those the product stays whole.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import log2
from typing import NamedTuple

from npu_compile.hardware import circt
from npu_compile.hardware.circt import comb, ir
from npu_compile.hardware.pe.delays import DELAYS
from npu_compile.hardware.pe.netlist import padded
from npu_compile.kernel.bits import ZERO, ones, signed_width, trimmed, wire
from npu_compile.pe.datapath import Datapath

DSP_ROWS = 4  # A whole product has an adder of its own, which is as slow as so many rows.
WIDEST_FACTOR = 9  # A PE's own tree is smaller for wider operands, and can be pipelined.
PRODUCT_STEP = 2.35  # Beside its adders, a product takes so many levels for each doubling of bits.


class Integer(NamedTuple):
    bits: int
    signed: bool

    @property
    def low(self) -> int:
        return -(1 << self.bits - 1) if self.signed else 0

    @property
    def high(self) -> int:
        return ones(self.bits - self.signed)


@dataclass(frozen=True)
class Addend:
    """A number that is still `count` rows and a constant, since its sum's width is not known."""

    rows: Callable[[int], list[ir.Value]]  # It builds them at a width.
    low: int
    high: int
    levels: float  # So much logic lies behind it since the last register.
    count: int = 1
    constant: int = 0


Product = Callable[[Sequence[ir.Value], Sequence[Integer], float], Addend]


def only_adds(reduce: Datapath) -> bool:
    """Says whether the PE is nothing but an integer adder."""
    if len(reduce.units) != 1 or reduce.choices or len(reduce.streams) != 2:
        return False
    unit, bits = reduce.units[0], max(reduce.streams)
    return (
        unit.modes == ("add",)
        and set(unit.operands) == {(wire(stream, bits),) for stream in (0, 1)}
        and reduce.outputs == ((wire(reduce.first_unit, bits),),)
    )


def narrow_factors(combine: Datapath, bits: int) -> tuple[Integer, Integer] | None:
    """Gives the operands' types, if the PE only multiplies them into a result of `bits`."""
    if [unit.modes for unit in combine.units] != [("mul",)] or combine.choices:
        return None
    if combine.results != (bits,) or not all(1 < n <= WIDEST_FACTOR for n in combine.streams):
        return None
    operands = {trimmed(option) for (option,) in combine.units[0].operands}
    factors = [
        Integer(width, signed)
        for stream, width in enumerate(combine.streams)
        for signed in (True, False)
        if wire(stream, width) + (ZERO,) * (not signed) in operands
    ]
    if len(factors) != 2 or len(combine.streams) != 2:
        return None
    a, b = factors
    result = trimmed(combine.outputs[0][0])
    kind = type_of(combine, bits)
    products = [x * y for x in (a.low, a.high) for y in (b.low, b.high)]
    holds = kind.bits == bits or kind.low <= min(products) <= max(products) <= kind.high
    is_product = result[: kind.bits] == wire(combine.first_unit, kind.bits)
    return (a, b) if holds and is_product else None


def type_of(combine: Datapath, bits: int) -> Integer:
    """The narrowest type that holds the PE's result, once zeros have filled that to `bits`."""
    results = [trimmed(padded(option, bits)) for option in combine.outputs[0]]
    signed = any(result[-1] != ZERO for result in results)
    return Integer(max(1, max(map(len, results)) - (not signed)), signed)


def number(value: ir.Value, signed: bool, levels: float) -> Addend:
    kind = Integer(circt.width(value), signed)

    def rows(width: int) -> list[ir.Value]:
        if not signed or width <= kind.bits:
            return [circt.zero_extend(value, width)]
        return [circt.concat([value, repeated(_sign(value), width - kind.bits)])]

    return Addend(rows, kind.low, kind.high, levels)


def product(values: Sequence[ir.Value], factors: Sequence[Integer], levels: float) -> Addend:
    sizes = [factor.bits - factor.signed for factor in factors]
    negated = [side for side in (0, 1) if factors[1 - side].signed]

    def rows(width: int) -> list[ir.Value]:
        def placed(value: ir.Value, shift: int) -> ir.Value:
            return circt.zero_extend(circt.concat([circt.constant(shift, 0), value]), width)

        magnitudes = [circt.extract(v, 0, size) for v, size in zip(values, sizes, strict=True)]
        found = [comb.MulOp([circt.zero_extend(each, width) for each in magnitudes]).result]
        for side in negated:
            row = masked(magnitudes[side], _sign(values[1 - side]))
            row = comb.XorOp([row, circt.constant(sizes[side], -1)]).result
            found.append(placed(row, sizes[1 - side]))
        if len(negated) == 2:
            found.append(placed(masked(*map(_sign, values)), sum(sizes)))
        return found

    kind = Integer(sum(factor.bits for factor in factors), bool(negated))
    constant = -sum(ones(sizes[side]) << sizes[1 - side] for side in negated)
    count = min(factor.bits for factor in factors) + bool(negated)
    levels += PRODUCT_STEP * log2(kind.bits)
    return Addend(rows, kind.low, kind.high, levels, count, constant)


def whole_product(values: Sequence[ir.Value], factors: Sequence[Integer], levels: float) -> Addend:
    kind = Integer(sum(factor.bits for factor in factors), any(factor.signed for factor in factors))

    def rows(width: int) -> list[ir.Value]:
        wide = [number(v, f.signed, 0).rows(kind.bits)[0] for v, f in zip(values, factors)]
        return number(comb.MulOp(wide).result, kind.signed, 0).rows(width)

    return Addend(rows, kind.low, kind.high, levels + PRODUCT_STEP * log2(kind.bits), DSP_ROWS)


def sum_type(addends: Sequence[Addend], most_bits: int) -> Integer:
    low, high = sum(each.low for each in addends), sum(each.high for each in addends)
    bits = max(signed_width(low), signed_width(high)) if low < 0 else high.bit_length()
    return Integer(min(bits, most_bits), low < 0)


def sum_levels(addends: Sequence[Addend], bits: int) -> float:
    """The logic behind the sum of `addends`, since the last register."""
    rows = sum(addend.count for addend in addends)
    before = max(addend.levels for addend in addends)
    return before + (DELAYS.rows(rows) + DELAYS.adder(bits) if rows > 1 else 0)


def summed(addends: Sequence[Addend], bits: int) -> ir.Value:
    rows = [row for addend in addends for row in addend.rows(bits)]
    if constant := sum(addend.constant for addend in addends):
        rows.append(circt.constant(bits, constant))
    return comb.AddOp(rows).result if len(rows) > 1 else rows[0]


def masked(value: ir.Value, enable: ir.Value) -> ir.Value:
    return comb.AndOp([value, repeated(enable, circt.width(value))]).result


def repeated(bit: ir.Value, count: int) -> ir.Value:
    return comb.ReplicateOp(circt.integer(count), bit).result if count > 1 else bit


def _sign(value: ir.Value) -> ir.Value:
    return circt.extract(value, circt.width(value) - 1, 1)

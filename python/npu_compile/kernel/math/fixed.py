"""Fixed-point arithmetic that builds a kernel, with each value as wide as its range needs."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from npu_compile.dialects.elements import Element
from npu_compile.kernel.bits import ones, signed_width
from npu_compile.kernel.kernel import Constant, Input, KernelBuilder, Operation

EQUAL, LESS, GREATER = 0, 2, 4  # `arith.cmpi` numbers its predicates so.


class Builder(KernelBuilder):
    """Each look-up is one more input of the kernel. Its index becomes one more result."""

    def __init__(self) -> None:
        super().__init__()
        self.indices: list[int] = []
        self.tables: list[tuple[int, ...]] = []


@dataclass(frozen=True, eq=False)
class Fixed:
    """An integer from `low` to `high`, divided by `2**point`. Cuts round down."""

    builder: Builder
    node: int | None  # With None, the number is the constant `low`.
    low: int
    high: int
    point: int = 0

    @classmethod
    def unsigned(cls, builder: Builder, node: int, width: int) -> Self:
        wider = builder.add(Operation("arith.extui", (node,), f"i{width + 1}"))
        return cls(builder, wider, 0, ones(width))

    @property
    def width(self) -> int:
        return max(signed_width(self.low), signed_width(self.high))

    def typed(self, width: int) -> int:
        """The node that holds it in an integer of this width."""
        if self.node is None:
            return self.builder.add(Constant(f"i{width}", self.low & ones(width)))
        have = Element(self.builder.nodes[self.node].type).bits
        if width == have:
            return self.node
        cast = "arith.extsi" if width > have else "arith.trunci"
        return self.builder.add(Operation(cast, (self.node,), f"i{width}"))

    def constant(self, value: int, point: int = 0) -> "Fixed":
        return Fixed(self.builder, None, value, value, point)

    def times_two_to(self, power: int) -> "Fixed":
        return replace(self, point=self.point - power)

    def at(self, point: int) -> "Fixed":
        """Gives the same number with `point` bits behind the binary point."""
        if point == self.point:
            return self
        moved = self << point - self.point if point > self.point else self >> self.point - point
        return replace(moved, point=point)

    def field(self, low: int, count: int) -> "Fixed":
        """Some of its bits, as an unsigned integer."""
        return Fixed.unsigned(self.builder, (self >> low).typed(count), count)

    def fraction(self) -> "Fixed":
        return self.field(0, self.point).times_two_to(-self.point)

    def leading_zeros(self, width: int) -> "Fixed":
        """Counts the leading zeros among the lowest `width` bits."""
        count = self.builder.add(Operation("math.ctlz", (self.typed(width),), f"i{width}"))
        return replace(Fixed.unsigned(self.builder, count, width), high=width)

    def looked_up(self, entries: Sequence[int], point: int = 0) -> "Fixed":
        """Indexes `entries` with this number. An index past the end gives the last entry."""
        bits, low, high = self.high.bit_length(), min(entries), max(entries)
        found = Fixed(self.builder, None, low, high, point)
        if low == high:
            return found
        self.builder.indices.append(self.typed(bits))
        self.builder.tables.append((*entries, *entries[-1:] * 2**bits)[: 2**bits])
        return replace(found, node=self.builder.add(Input(f"i{found.width}")))

    def choose(self, if_true: "Number", if_false: "Number") -> "Fixed":
        """Selects by this number's lowest bit."""
        a, b = self._like(if_true)._aligned(if_false)
        chosen = replace(a, low=min(a.low, b.low), high=max(a.high, b.high))
        operands = self.typed(1), a.typed(chosen.width), b.typed(chosen.width)
        select = Operation("arith.select", operands, f"i{chosen.width}")
        return replace(chosen, node=self.builder.add(select))

    def flipped(self, flag: "Fixed") -> "Fixed":
        """Inverts every bit where `flag` is set. That nearly negates it, and needs no adder."""
        width = self.width
        return self._made("arith.xori", flag.choose(-1, 0), -1 << width - 1, ones(width - 1))

    def at_most(self, other: "Number") -> "Fixed":
        a, b = self._aligned(other)
        return a if a.high <= b.low else a._monotone("arith.minsi", b, min)

    def at_least(self, other: "Number") -> "Fixed":
        a, b = self._aligned(other)
        return a if a.low >= b.high else a._monotone("arith.maxsi", b, max)

    def equals(self, other: "Number") -> "Fixed":
        return self._compared(EQUAL, other)

    def __lt__(self, other: "Number") -> "Fixed":
        return self._compared(LESS, other)

    def __gt__(self, other: "Number") -> "Fixed":
        return self._compared(GREATER, other)

    def __and__(self, flag: "Fixed") -> "Fixed":
        return self._made("arith.andi", flag, 0, 1)

    def __or__(self, flag: "Fixed") -> "Fixed":
        return self._made("arith.ori", flag, 0, 1)

    def __add__(self, other: "Number") -> "Fixed":
        a, b = self._aligned(other)
        return a._monotone("arith.addi", b, operator.add)

    def __sub__(self, other: "Number") -> "Fixed":
        a, b = self._aligned(other)
        return a._monotone("arith.subi", b, operator.sub)

    def __rsub__(self, other: int) -> "Fixed":
        return self.constant(other) - self

    def __neg__(self) -> "Fixed":
        return 0 - self

    def __mul__(self, other: "Number") -> "Fixed":
        factor = self._like(other)
        return self._monotone("arith.muli", factor, operator.mul).times_two_to(-factor.point)

    def __floordiv__(self, divisor: "Fixed") -> "Fixed":
        """The dividend must not be negative, and the divisor must be positive."""
        quotient = self._monotone("arith.divui", divisor, operator.floordiv)
        return quotient.times_two_to(divisor.point)

    def __lshift__(self, amount: "Number") -> "Fixed":
        return self._monotone("arith.shli", self._like(amount), operator.lshift)

    def __rshift__(self, amount: "Number") -> "Fixed":
        """A negative amount gives some value."""
        steps = self._like(amount)
        if steps.low < 0:
            steps = steps.field(0, steps.width - 1)
        return self._monotone("arith.shrsi", steps.at_most(self.width - 1), operator.rshift)

    def _like(self, number: "Number") -> "Fixed":
        return self.constant(number) if isinstance(number, int) else number

    def _aligned(self, number: "Number") -> tuple["Fixed", "Fixed"]:
        other = self._like(number)
        point = max(self.point, other.point)
        return self.at(point), other.at(point)

    def _monotone(self, name: str, other: "Fixed", compute: Callable[[int, int], int]) -> "Fixed":
        ends = [compute(a, b) for a in (self.low, self.high) for b in (other.low, other.high)]
        return self._made(name, other, min(ends), max(ends))

    def _made(self, name: str, other: "Fixed", low: int, high: int) -> "Fixed":
        made = Fixed(self.builder, None, low, high, self.point)
        if low == high:
            return made
        width = max(self.width, other.width, made.width)
        operation = Operation(name, (self.typed(width), other.typed(width)), f"i{width}")
        return replace(made, node=self.builder.add(operation))

    def _compared(self, predicate: int, other: "Number") -> "Fixed":
        a, b = self._aligned(other)
        width = max(a.width, b.width)
        operands = a.typed(width), b.typed(width)
        test = Operation("arith.cmpi", operands, "i1", (("predicate", predicate),))
        return Fixed.unsigned(self.builder, self.builder.add(test), 1)


Number = Fixed | int

"""A circuit as SMT terms.

Products and quotients are first left as unknowns, tied together by facts that hold for the real
ones. That is enough when both sides multiply the same numbers, and spares the solver the gates.
"""

from collections.abc import Callable
from functools import reduce
from itertools import combinations
from operator import add, and_, or_, sub, xor
from typing import NamedTuple, TypeAlias

import z3

from npu_compile.hardware.pe.netlist import Cell
from npu_compile.hardware.prove.circuit import Circuit
from npu_compile.kernel.bits import CONSTANT, Bits, Run, bounds, ones, runs, signed_digits, trimmed

Term: TypeAlias = z3.BitVecRef
EASY_DIGITS = 2  # The solver copes with a constant factor of so few signed digits.


def odd_part(factor: int) -> tuple[int, int]:
    """Splits `factor` into an odd number and a shift."""
    zeros = max((factor & -factor).bit_length() - 1, 0)
    return factor >> zeros, zeros


def resize(term: Term, width: int, signed: bool = False) -> Term:
    if width <= term.size():
        return z3.Extract(width - 1, 0, term)
    return (z3.SignExt if signed else z3.ZeroExt)(width - term.size(), term)


def as_bit(condition: z3.BoolRef) -> Term:
    return z3.If(condition, z3.BitVecVal(1, 1), z3.BitVecVal(0, 1))


class Opaque(NamedTuple):
    a: Term
    b: Term
    results: tuple[Term, ...]


class OpaqueArithmetic:
    def __init__(self) -> None:
        self.products: list[Opaque] = []
        self.divisions: list[Opaque] = []
        self.definitions: list[z3.BoolRef] = []  # These say what the unknowns really are.
        self.meanings: list[tuple[Term, Term]] = []  # Each pair is an unknown and its value.
        self.known: list[z3.BoolRef] = []  # These facts about the unknowns are cheap to use.

    def product(self, a: Term, b: Term) -> Term:
        for variable, other in ((a, b), (b, a)):
            if z3.is_bv_value(value := z3.simplify(other)):
                odd, zeros = odd_part(value.as_signed_long())
                result = self._product(variable, z3.BitVecVal(odd, a.size()))
                if len(signed_digits(odd)) <= EASY_DIGITS:
                    self.known.append(self.definitions.pop())
                return result << zeros
        return self._product(a, b)

    def _product(self, a: Term, b: Term) -> Term:
        result = z3.FreshConst(a.sort())
        self.products.append(Opaque(a, b, (result,)))
        self.definitions.append(result == a * b)
        self.meanings.append((result, a * b))
        return result

    def division(self, a: Term, b: Term) -> tuple[Term, Term]:
        """The unsigned quotient and remainder. With a divisor of zero they are anything."""
        quotient, remainder = z3.FreshConst(a.sort()), z3.FreshConst(a.sort())
        b = z3.simplify(b)
        self.divisions.append(Opaque(a, b, (quotient, remainder)))
        exact = z3.Implies(b != 0, z3.And(quotient == z3.UDiv(a, b), remainder == z3.URem(a, b)))
        self.meanings += [(quotient, z3.UDiv(a, b)), (remainder, z3.URem(a, b))]
        divisor = b.as_long() if z3.is_bv_value(b) else 0
        (self.known if divisor.bit_count() == 1 else self.definitions).append(exact)
        limits = [z3.ULE(quotient, a), z3.ULE(remainder, a), z3.ULT(remainder, b)]
        limits.append(z3.Implies(remainder != 0, z3.ULT(quotient, a)))
        for most in (1 << k for k in range(a.size()) if divisor):
            limits.append(z3.Implies(z3.ULE(a, most), z3.ULE(quotient, most // divisor)))
            limits.append(z3.Implies(z3.ULT(a, most), z3.ULE(quotient, (most - 1) // divisor)))
        if divisor:
            limits.append(z3.ULE(quotient, ones(a.size()) // divisor))
        self.known.append(z3.Implies(b != 0, z3.And(limits)))
        return quotient, remainder

    def facts(self) -> list[z3.BoolRef]:
        facts = list(self.known)
        for one, other in combinations(self.products, 2):
            width = min(one.a.size(), other.a.size())
            a, b, c, d, x, y = (
                resize(term, width) for term in (*one[:2], *other[:2], *one.results, *other.results)
            )
            for differences in (a ^ c | b ^ d, a ^ d | b ^ c):
                # Products agree in all the bits below the first in which their factors differ.
                facts.append((x ^ y) & ~differences & differences - 1 == 0)
        for one, other in combinations(self.divisions, 2):
            width = max(one.a.size(), other.a.size())
            pairs = zip((*one[:2], *one.results), (*other[:2], *other.results), strict=True)
            a, b, *results = (resize(x, width) == resize(y, width) for x, y in pairs)
            facts.append(z3.Implies(z3.And(a, b, one.b != 0), z3.And(results)))
        return facts


class CircuitTerms:
    """A circuit's results, given a term for each of its inputs."""

    def __init__(
        self,
        circuit: Circuit,
        inputs: Callable[[Cell], Term],
        arithmetic: OpaqueArithmetic,
        widest: int = 0,
        sweep: Callable[[Term], Term] | None = None,
    ) -> None:
        self.arithmetic = arithmetic
        self.widest = widest  # The source may know so many bits of a product.
        self.terms: list[Term] = []
        for cell in circuit.net.cells:
            term = self.cell(cell) if cell.operands else inputs(cell)
            self.terms.append(sweep(term) if sweep and cell.operands else term)
        self.results = [self.vector(bits) for bits in circuit.results]

    def vector(self, bits: Bits) -> Term:
        parts = [self._run(run) for run in reversed(list(runs(bits)))]
        return z3.Concat(parts) if len(parts) > 1 else parts[0]

    def _run(self, run: Run) -> Term:
        length = len(run.bits)
        if run.source == CONSTANT:
            return z3.BitVecVal(run.pattern, length)
        term = z3.Extract(
            run.low + (0 if run.repeats else length - 1), run.low, self.terms[run.source]
        )
        return resize(~term if run.inverts else term, length, signed=True)

    def cell(self, cell: Cell) -> Term:
        if cell.operation == "mul":
            return resize(self._product(*map(trimmed, cell.operands)), cell.width, signed=True)
        operands = [self.vector(bits) for bits in cell.operands]
        if cell.operation == "divide":
            a, b = (resize(term, cell.width // 2) for term in operands)
            return z3.Concat(self.arithmetic.division(a, b)[::-1])
        if cell.operation == "mux":
            return z3.If(operands[0] == 1, *operands[1:])
        if cell.operation in ("eq", "slt"):
            a, b = operands
            return as_bit(a == b if cell.operation == "eq" else a < b)
        combine = {"add": add, "sub": sub, "and": and_, "or": or_, "xor": xor}[cell.operation]
        return reduce(combine, operands)

    def _product(self, a: Bits, b: Bits) -> Term:
        """The whole product, however few of its bits the circuit keeps."""
        ends = [x * y for x in bounds(a) for y in bounds(b)]
        width = max(self.widest, len(a) + len(b))
        factors = (resize(self.vector(bits), width, signed=True) for bits in (a, b))
        result = self.arithmetic.product(*factors)
        self.arithmetic.known += [min(ends) <= result, result <= max(ends)]
        return result

"""Proves a matrix PE that adds its elements in adders of its own.

Its result is worked out as a polynomial in the bits of its ports and of its `combine` PEs. For one
element of two signed bits a side, that must be

    accumulator + (a0 - 2 * a1) * (b0 - 2 * b1)

modulo the accumulator's range. A narrow sum may be extended only if its polynomial's bounds show
that it cannot overflow. A solver then checks that the kernels are that product and that sum.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce

import z3

from npu_compile.hardware.arrays.matrix_sum import Integer
from npu_compile.hardware.pe.netlist import Cell
from npu_compile.hardware.prove.proof import OUR_FAULT
from npu_compile.hardware.prove.semantics import KernelTerms
from npu_compile.hardware.prove.terms import OpaqueArithmetic, Term
from npu_compile.kernel.bits import ONE, ZERO, Bits, index_of, source_of, wire
from npu_compile.kernel.operations import bit_width, uses_floats
from npu_compile.pe.datapath import Argument, Datapath, Supported
from npu_compile.support.errors import CompileError

Polynomial = dict[frozenset[int], int]  # Each product of bits has a coefficient.
UNIT: Polynomial = {frozenset(): 1}


def wired_wrongly(how: str) -> CompileError:
    return CompileError(f"the matrix PE is wired wrongly: {how}", remedy=OUR_FAULT)


def weighted(terms: Iterable[tuple[int, Polynomial]]) -> Polynomial:
    total: Polynomial = defaultdict(int)
    for weight, polynomial in terms:
        for bits, coefficient in polynomial.items():
            total[bits] += weight * coefficient
    return {bits: coefficient for bits, coefficient in total.items() if coefficient}


def times(left: Polynomial, right: Polynomial) -> Polynomial:
    return weighted((c * d, {x | y: 1}) for x, c in left.items() for y, d in right.items())


def wrapped(polynomial: Polynomial, kind: Integer) -> Polynomial:
    """Brings each coefficient into the type's range, which keeps the value's bits."""
    size = 1 << kind.bits
    return weighted(((c - kind.low) % size + kind.low, {x: 1}) for x, c in polynomial.items())


class Algebra:
    """`aliases` gives the bit that another always equals."""

    def __init__(self, cells: Sequence[Cell], aliases: Mapping[int, int]) -> None:
        self.cells, self.aliases = cells, aliases

    def number(self, bits: Bits, signed: bool) -> Polynomial:
        """The value of bits that no adder or multiplier makes."""
        top = len(bits) - 1 if signed else None
        return weighted(
            (-(1 << i) if i == top else 1 << i, self.bit(b)) for i, b in enumerate(bits)
        )

    def bit(self, bit: int) -> Polynomial:
        bit = self.aliases.get(bit & ~1, bit & ~1) ^ bit & 1
        if bit <= ONE:
            return UNIT if bit else {}
        if bit & 1:
            return weighted([(1, UNIT), (-1, self.bit(bit ^ 1))])
        cell = self.cells[source_of(bit)]
        if cell.operation != "and":
            return {frozenset([bit]): 1}
        return reduce(times, (self.bit(operand[index_of(bit)]) for operand in cell.operands))

    def congruent(self, bits: Bits) -> Polynomial:
        """Gives a polynomial with these bits as its lowest."""
        source = source_of(bits[0])
        if source < 0 or self.cells[source].operation not in ("add", "mul"):
            return self.number(bits, False)
        cell = self.cells[source]
        whole, extension = wire(source, cell.width), set(bits[cell.width :])
        if bits[: cell.width] != whole[: len(bits)] or extension not in (
            set(),
            {ZERO},
            {whole[-1]},
        ):
            return self.number(bits, False)
        operands = [self.congruent(operand) for operand in cell.operands]
        adds = cell.operation == "add"
        value = weighted((1, each) for each in operands) if adds else reduce(times, operands)
        if not extension:
            return value
        kind = Integer(cell.width, ZERO not in extension)
        value = wrapped(value, kind)
        constant = value.get(frozenset(), 0)
        steps = [coefficient for product, coefficient in value.items() if product]
        low, high = (constant + sum(pick(0, step) for step in steps) for pick in (min, max))
        if not kind.low <= low <= high <= kind.high:
            raise wired_wrongly(f"a sum from {low} to {high} has only {kind.bits} bits")
        return value


class ExactProducts(OpaqueArithmetic):
    def product(self, a: Term, b: Term) -> Term:
        return a * b


def always_adds(datapath: Datapath, seconds: float) -> bool:
    """Raises if a kernel is not the sum of its streams. False means that time ran out."""
    return _all_compute(datapath, "a sum", lambda a, b: a + b, (False, False), seconds)


def always_multiplies(datapath: Datapath, factors: Sequence[Integer], seconds: float) -> bool:
    signs = [factor.signed for factor in factors]
    return _all_compute(datapath, "a product", lambda a, b: a * b, signs, seconds)


def _all_compute(
    datapath: Datapath,
    what: str,
    claim: Callable[[Term, Term], Term],
    signs: Sequence[bool],
    seconds: float,
) -> bool:
    def holds(supported: Supported) -> bool:
        kernel, verdict = supported.kernel, z3.sat
        if not uses_floats(kernel):
            arithmetic, solver = ExactProducts(), z3.SolverFor("QF_BV")
            inputs = [z3.FreshConst(z3.BitVecSort(bit_width(each.type))) for each in kernel.inputs]
            result = KernelTerms(kernel, inputs, arithmetic).results[0][0]
            streams = []
            for feed, bits, signed in zip(supported.mapping.streams, datapath.streams, signs):
                port = z3.FreshConst(z3.BitVecSort(bits))
                if isinstance(feed, Argument):
                    port = z3.Extract(bits - 1, 0, z3.Concat(port, inputs[feed.number]))
                elif feed is not None:
                    port = z3.BitVecVal(feed.bits, bits)
                extended = (z3.SignExt if signed else z3.ZeroExt)(result.size(), port)
                streams.append(z3.Extract(result.size() - 1, 0, extended))
            solver.add(result != claim(*streams))
            solver.set(timeout=max(1, math.ceil(1000 * seconds)))
            verdict = solver.check(*arithmetic.known, *arithmetic.definitions)
        if verdict == z3.sat:
            message = f"the matrix PE takes '{supported.name}' for {what}, which it is not"
            raise CompileError(message, remedy=OUR_FAULT)
        return bool(verdict == z3.unsat)

    distinct = {(each.kernel, each.mapping): each for each in datapath.kernels}
    return all(map(holds, distinct.values()))

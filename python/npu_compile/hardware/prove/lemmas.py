"""Replaces multipliers and dividers, once they are proved, by what they compute.

The generator only says where to look. A claim that does not hold leaves the gates in place.
"""

from collections.abc import Sequence

import z3

from npu_compile.hardware.pe.netlist import Product, cone
from npu_compile.hardware.prove.algebra import as_multiple, multiplies
from npu_compile.hardware.prove.circuit import UNKNOWN, Circuit, PeReader
from npu_compile.hardware.prove.terms import (
    EASY_DIGITS,
    CircuitTerms,
    OpaqueArithmetic,
    odd_part,
    resize,
)
from npu_compile.kernel.bits import (
    ONE,
    ZERO,
    Bits,
    as_signed,
    literal,
    signed_digits,
    source_of,
    wire,
)
from npu_compile.kernel.kernel import Constant, Kernel
from npu_compile.kernel.operations import bit_width

STEP_MILLISECONDS = 5_000


def with_units(reader: PeReader) -> Circuit:
    circuit, replaced = reader.circuit, dict[int, int]()
    for landmark in reader.pe.landmarks:
        if isinstance(landmark, Product):
            found = _product(circuit, *map(reader.landmark, landmark))
        else:
            remainders = [reader.landmark(bits) for bits in landmark.remainders]
            dividend, divisor, quotient = map(reader.landmark, landmark[:3])
            found = _division(circuit, dividend, divisor, quotient, remainders)
        replaced = {old & ~1: new ^ old & 1 for old, new in found} | replaced
    return circuit.rebuilt(replaced)


def _product(
    circuit: Circuit, a: Bits | None, b: Bits | None, result: Bits | None, addend: Bits | None
) -> list[tuple[int, int]]:
    if (
        a
        and b
        and result
        and addend
        and multiplies(circuit.net.cells, Product(a, b, result, addend))
    ):
        product = circuit.net.cell("mul", (a, b), len(result))
        return _replacements(circuit, result, circuit.net.sum([product, addend], len(result)))
    return []


def _division(
    circuit: Circuit,
    dividend: Bits | None,
    divisor: Bits | None,
    quotient: Bits | None,
    remainders: Sequence[Bits | None],
) -> list[tuple[int, int]]:
    """Proves a divider by induction over its steps. Its last remainder may be unbuilt."""
    if not (dividend and divisor and quotient and all(remainders[:-1])):
        return []
    before: Bits | None = ()
    for bit, digit, after in zip(dividend[::-1], quotient[::-1], remainders, strict=True):
        if not _is_step(circuit, (bit, *(before or ())), divisor, digit, after):
            return []
        before = after
    width = max(len(dividend), len(divisor))
    both = circuit.net.cell("divide", (dividend, divisor), 2 * width)
    found = _replacements(circuit, quotient, both[:width])
    return found + _replacements(circuit, before or (), both[width:])


def _is_step(
    circuit: Circuit, partial: Bits, divisor: Bits, digit: int, after: Bits | None
) -> bool:
    cut = sorted({bit & ~1 for bit in partial + divisor if bit > ONE})
    free = circuit.net.input(UNKNOWN, "cut", len(cut) + 1)
    step = Circuit(circuit.net, [partial, divisor, (digit,), after or (ZERO,)])
    step = step.rebuilt(dict(zip(cut, free, strict=False)))
    terms = CircuitTerms(step, lambda cell: z3.BitVec(cell.name, cell.width), OpaqueArithmetic())
    x, d, q, r = (resize(term, max(len(partial), len(divisor)) + 1) for term in terms.results)
    fits = z3.UGE(x, d)
    right = z3.And((q == 1) == fits, r == z3.If(fits, x - d, x) if after else True)
    solver = z3.SolverFor("QF_BV")
    solver.set(timeout=STEP_MILLISECONDS)
    solver.add(z3.ULT(z3.LShR(x, 1), d), z3.Not(right))
    return bool(solver.check() == z3.unsat)


def _replacements(circuit: Circuit, old: Bits, new: Bits) -> list[tuple[int, int]]:
    """Pairs old bits with new ones. The new cell's own inputs stay, or there would be a loop."""
    inputs = cone(circuit.net.cells, [new])
    return [
        (a, b) for a, b in zip(old, new, strict=False) if a > ONE and source_of(a) not in inputs
    ]


def with_multiples(circuit: Circuit, kernel: Kernel) -> Circuit:
    """Finds the kernel's multiplications by constants among the adders of its circuit."""
    replaced: dict[int, int] = {}
    cells = list(circuit.net.cells)
    for odd, width in _hard_factors(kernel):
        for number, cell in enumerate(cells):
            bits = min(width, cell.width)
            if cell.operation in ("add", "sub") and (a := as_multiple(cells, number, bits, odd)):
                product = circuit.net.cell("mul", (a, literal(odd)), bits)
                replaced |= _replacements(circuit, wire(number, bits), product)
    return circuit.rebuilt(replaced)


def _hard_factors(kernel: Kernel) -> list[tuple[int, int]]:
    """Lists each hard constant factor's odd part, and how many bits of its multiples matter."""
    factors = []
    for operation in kernel.operations:
        for node in (kernel.nodes[operand] for operand in operation.operands):
            if operation.name == "arith.muli" and isinstance(node, Constant):
                width = bit_width(node.type)
                odd, zeros = odd_part(as_signed(node.bits, width))
                if len(signed_digits(odd)) > EASY_DIGITS:
                    factors.append((odd, width - zeros))
    return factors

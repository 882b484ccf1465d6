"""Lowers a kernel's operations to a graph of units."""

from collections.abc import Collection

from npu_compile.kernel.bits import ZERO, Bits, literal, resized, trimmed, unsigned
from npu_compile.kernel.kernel import Constant, Input, Kernel
from npu_compile.kernel.operations import (
    COUNTS,
    DIVISIONS,
    SHIFTS,
    Scalar,
    bit_width,
)
from npu_compile.kernel.queries import simplified
from npu_compile.pe.lower_floats import FloatLowering
from npu_compile.pe.unit_graph import REGISTER, STREAM, GraphBuilder, UnitGraph
from npu_compile.pe.units import KINDS

# A multiplication by a constant of at most so many signed digits becomes shifts and adds.
POWERS_OF_TWO, FEW_TERMS, ANY_TERMS = 1, 4, 256


def lower(
    kernel: Kernel,
    most_terms: int = POWERS_OF_TWO,
    kept: Collection[int] = (),
    offered: Collection[str] = (),
) -> UnitGraph:
    """The `kept` operations take their own units even where a constant operand makes them
    something simpler. A float operation prefers the kinds of unit that are `offered`."""
    builder = GraphBuilder()
    floats = FloatLowering(builder, offered)
    live = kernel.cone(kernel.results)
    values: dict[int, Bits] = {}
    for number, node in enumerate(kernel.nodes):
        width = bit_width(node.type)
        if isinstance(node, Input):
            values[number] = builder.input(REGISTER if node.uniform else STREAM, width or 1)
        elif isinstance(node, Constant):
            values[number] = literal(node.bits, width)
        elif number in live:
            builder.folding = number not in kept
            scalar, operands = simplified(node, kernel)
            typed = [values[n] for n in operands]
            if scalar.floats:
                result = floats.apply(scalar, typed, kernel.nodes[operands[0]].type, node.type)
            elif scalar.mode == "lookup":
                result = builder.look_up(typed[0], width)
            elif scalar.mode == "select" and (extreme := floats.extreme(node, kernel, typed)):
                result = extreme
            else:
                result = apply(builder, scalar, typed, most_terms)
            values[number] = resized(result, width)
    return UnitGraph(tuple(builder.nodes), tuple(values[result] for result in kernel.results))


def apply(builder: GraphBuilder, scalar: Scalar, typed: list[Bits], most_terms: int) -> Bits:
    mode = scalar.mode
    a, *others = [trimmed(bits) if scalar.signed else unsigned(bits) for bits in typed]
    if mode == "cast":
        return a
    if mode == "abs":
        return builder.select(a[-1], builder.subtract((ZERO,), a), a)
    if mode == "count":
        return builder.count(typed[0])
    if mode in COUNTS:
        return builder.trailing_zeros(typed[0] if mode == "trailing" else typed[0][::-1])
    if mode == "select":
        return builder.select(a[0], others[0], others[1])
    (b,) = others
    if mode in SHIFTS:
        # A shift by the width or more is undefined, so the amount's upper bits do not matter.
        amount = unsigned(typed[1][: (len(typed[0]) - 1).bit_length()])
        return builder.shift(mode, a, amount)
    if mode in DIVISIONS:
        return builder.divide(mode, a, b)
    if mode in ("min", "max"):
        return builder.extreme(mode, a, b)
    if mode == "mul":
        return builder.multiply(a, b, most_terms)
    if KINDS[mode] == "comparator":
        return (builder.compare(mode, a, b),)
    if KINDS[mode] == "logic":
        return builder.logic(mode, a, b)
    return builder.add(a, b) if mode == "add" else builder.subtract(a, b)

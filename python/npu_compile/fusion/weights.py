"""Moves the arithmetic on constant weights, zero points above all, to compile time."""

from dataclasses import replace
from math import prod
from typing import cast

import numpy as np

from npu_compile.kernel.evaluate import evaluate
from npu_compile.kernel.formats import FORMATS
from npu_compile.kernel.kernel import Constant, Input, Kernel, KernelBuilder, Operation
from npu_compile.nest.access import coordinates
from npu_compile.nest.contraction import cut, dependents
from npu_compile.nest.nest import Nest, Operand
from npu_compile.nest.tables import Bits, Table, Tensor, bits_dtype, gather, laid_out

WORDS = ("i8", "i16", "i32", "i64")


def weights_of(nest: Nest[Tensor]) -> int | None:
    """Finds the one input that is a table, in a reduction of two streams."""
    tables = [n for n in nest.streamed if isinstance(nest.inputs[n].source, Table)]
    return tables[0] if nest.reduced and len(nest.streamed) == 2 and len(tables) == 1 else None


def operands_of(kernel: Kernel, number: int, name: str) -> tuple[int, ...]:
    node = kernel.nodes[number]
    return node.operands if isinstance(node, Operation) and node.name == name else ()


def product_summed(kernel: Kernel, accumulator: int | None) -> tuple[int, ...]:
    """Returns the two factors, if the kernel is `acc + x * y` on integers."""
    terms = list(operands_of(kernel, kernel.results[0], "arith.addi"))
    if len(kernel.results) != 1 or accumulator not in terms:
        return ()
    terms.remove(accumulator)
    factors = operands_of(kernel, terms[0], "arith.muli")
    return () if accumulator in kernel.cone(factors) else factors


def without_zero_points(nest: Nest[Tensor]) -> Nest[Tensor] | None:
    """`acc + (x - z) * f(w)` is `acc + x * w'` from a first value that is `z * sum(w')` lower."""
    kernel, accumulator, weights = nest.kernel, nest.accumulators[0], weights_of(nest)
    factors = product_summed(kernel, accumulator)
    element = kernel.nodes[kernel.results[0]].type
    if weights is None or accumulator is None or not factors or element not in WORDS:
        return None
    others = dependents(kernel, [n for n in range(len(nest.inputs)) if n != weights])
    x, w = sorted(factors, key=lambda factor: factor not in others)
    if w in others or weights in kernel.cone([x]):
        return None
    first, table = nest.inputs[accumulator], nest.inputs[weights]
    x, zero_point = minus_constant(kernel, x) if isinstance(first.source, Table) else (x, 0)
    if x in factors and len(cut(kernel, [weights], [w]).operations) <= 1:
        return None
    values = evaluate(cut(kernel, [weights], [w]), [_gathered(table, nest)])
    if values is None:
        return None
    if zero_point:
        nest = _first_values_plus(nest, _sums(values[0], nest) * _bits(-zero_point, element))
    narrow, stored = _narrowed(values[0], kernel.inputs[weights].type == "i4")
    builder = KernelBuilder()
    kinds = enumerate(kernel.inputs)
    inputs = [builder.add(Input(stored) if n == weights else kind) for n, kind in kinds]
    (left,) = builder.inline(cut(kernel, range(len(inputs)), [x]), inputs)
    right = inputs[weights]
    if stored != element:
        right = builder.add(Operation("arith.extsi", (right,), element))
    product = builder.add(Operation("arith.muli", (left, right), element))
    total = builder.add(Operation("arith.addi", (inputs[accumulator], product), element))
    nest = nest.with_input(weights, Operand(*laid_out(narrow, stored)))
    return replace(nest, kernel=builder.finish([total]))


def without_offset(nest: Nest[Tensor]) -> Nest[Tensor] | None:
    """`acc + (x - z)` over n terms is `acc + x` from a first value that is `n * z` lower."""
    kernel, accumulator = nest.kernel, nest.accumulators[0]
    terms = [n for n in operands_of(kernel, kernel.results[0], "arith.addi") if n != accumulator]
    if accumulator is None or len(terms) != 1 or len(nest.outputs) != 1:
        return None
    (x, offset), element = minus_constant(kernel, terms[0]), kernel.nodes[terms[0]].type
    known = isinstance(nest.inputs[accumulator].source, Table) and element in WORDS
    if not offset or not known or accumulator in kernel.cone(terms):
        return None
    builder = KernelBuilder()
    inputs = [builder.add(kind) for kind in kernel.inputs]
    (term,) = builder.inline(cut(kernel, range(len(inputs)), [x]), inputs)
    total = builder.add(Operation("arith.addi", (inputs[accumulator], term), element))
    nest = _first_values_plus(nest, _bits(-offset * prod(nest.reduction_bounds), element))
    return replace(nest, kernel=builder.finish([total]))


def with_bias_moved(
    total: Nest[Tensor], user: Nest[Tensor], number: int
) -> tuple[Nest[Tensor], Nest[Tensor]] | None:
    """If `user` only adds a table to its input `number`, the sum `total` can start from that."""
    accumulator, kernel = total.accumulators[0], user.kernel
    if accumulator is None or not product_summed(total.kernel, accumulator) or user.reduced:
        return None
    readers = [
        n
        for n, node in enumerate(kernel.nodes)
        if isinstance(node, Operation) and number in node.operands
    ]
    if len(readers) != 1 or number in kernel.results:
        return None
    terms = set(operands_of(kernel, readers[0], "arith.addi")) - {number}
    bias = next((n for n in terms if n in user.streamed), None)
    if bias is None or kernel.nodes[number].type not in WORDS:
        return None
    if not all(isinstance(o.source, Table) for o in (user.inputs[bias], total.inputs[accumulator])):
        return None
    read = user.inputs[number].access
    if read.elements(user.bounds) != user.size or not read.is_injective(user.bounds):
        return None
    indices = coordinates(total.outputs[0].access, total.bounds, read, user.bounds)
    if indices is None:
        return None
    table = user.inputs[bias]
    table = replace(table, access=table.access.through(indices, len(total.bounds)))
    inputs = [readers[0] if n == number else n for n in range(len(user.inputs))]
    user = replace(user, kernel=cut(kernel, inputs, kernel.results)).simplified()
    return _first_values_plus(total, _gathered(table, total)), user


def _gathered(operand: Operand[Tensor], nest: Nest[Tensor]) -> Bits:
    return gather(cast(Table, operand.source).data, operand.access, nest.bounds)


def _bits(value: int, element: str) -> Bits:
    dtype = bits_dtype(element)
    return np.array(value % (1 << 8 * dtype.itemsize), dtype)


def _sums(weights: Bits, nest: Nest[Tensor]) -> Bits:
    shape = [nest.bounds[n] if n in nest.reduced else size for n, size in enumerate(weights.shape)]
    whole = np.broadcast_to(weights, shape)
    return np.asarray(whole.sum(tuple(nest.reduced), weights.dtype, keepdims=True))


def _first_values_plus(nest: Nest[Tensor], addend: Bits) -> Nest[Tensor]:
    accumulator = cast(int, nest.accumulators[0])
    first = nest.inputs[accumulator]
    total = _gathered(first, nest) + addend
    return nest.with_input(
        accumulator, Operand(*laid_out(total, nest.kernel.inputs[accumulator].type))
    )


def minus_constant(kernel: Kernel, number: int) -> tuple[int, int]:
    """Reads node `number` as `x - z`. In canonical form, the constant is on the right."""
    for name, sign in (("arith.subi", 1), ("arith.addi", -1)):
        operands = operands_of(kernel, number, name)
        if operands and isinstance(constant := kernel.nodes[operands[1]], Constant):
            return operands[0], sign * constant.bits
    return number, 0


def _narrowed(bits: Bits, nibbles: bool) -> tuple[Bits, str]:
    """Stores the values in the smallest type whose sign extension gives them back.

    Only `nibbles` become i4, so that retraining 8-bit weights cannot change a PE.
    """
    signed = bits.view(f"i{bits.itemsize}")
    reach = max(int(signed.max()), ~int(signed.min()))
    if nibbles and reach < 8:
        return (bits & 15).astype(np.uint8), "i4"
    element = next(word for word in WORDS if reach < 1 << (int(word[1:]) - 1))
    return bits.astype(bits_dtype(element)), element


def as_product_with_ones(nest: Nest[Tensor]) -> Nest[Tensor] | None:
    """A sum of floats or of widened integers, as in pooling, is a contraction with weights of 1."""
    kernel, (accumulator, *others) = nest.kernel, nest.accumulators
    if others or accumulator is None or len(nest.streamed) != 1 or len(nest.inputs) != 2:
        return None
    if not kernel.operations:
        return None
    narrow, wide = kernel.nodes[nest.streamed[0]].type, kernel.nodes[accumulator].type
    if narrow in FORMATS:
        widen, times, plus, one = "arith.extf", "arith.mulf", "arith.addf", FORMATS[narrow].one
    else:
        widen, times, plus, one = "arith.extsi", "arith.muli", "arith.addi", 1
    *widening, total = kernel.operations
    widens = [(op.name, op.operands) for op in widening] == [(widen, tuple(nest.streamed))]
    if not ((widens and narrow in WORDS) or (narrow in FORMATS and (widens or not widening))):
        return None
    if total.name != plus or total.operands.count(accumulator) != 1:
        return None
    builder = KernelBuilder()
    inputs = [builder.add(kind) for kind in (*kernel.inputs, Input(narrow))]
    factors = [nest.streamed[0], inputs[-1]]
    if widens:
        factors = [builder.add(Operation(widen, (n,), wide)) for n in factors]
    product = builder.add(Operation(times, tuple(factors), wide))
    result = builder.add(replace(total, operands=(accumulator, product)))
    # A sum of floats may be millions long, so its steps share a single 1.
    shape = (1,) * len(nest.bounds) if narrow in FORMATS else nest.reduction_bounds
    ones = Operand[Tensor](*laid_out(np.full(shape, one, bits_dtype(narrow)), narrow))
    return replace(nest, inputs=(*nest.inputs, ones), kernel=builder.finish([result]))

"""Whether two operands on memrefs touch the same element."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from torch_mlir import ir

from npu_compile.lowering.memrefs import DYNAMIC, base_of, is_buffer, memories_of
from npu_compile.nest.nest import Nest, Operand


def share_memory(a: Operand[ir.Value], b: Operand[ir.Value]) -> bool:
    on_memrefs = is_buffer(a.source) and is_buffer(b.source)
    return on_memrefs and not memories_of(a.source).isdisjoint(memories_of(b.source))


def works_in_place(nest: Nest[ir.Value]) -> bool:
    return any(share_memory(read, output) for read in nest.inputs for output in nest.outputs)


def is_out_of_step(nest: Nest[ir.Value]) -> bool:
    """Whether one step writes what another touches. Streams run ahead, and loops are reordered."""
    for number, output in enumerate(nest.outputs):
        reads = [
            read
            for n, read in enumerate(nest.inputs)
            if read != output or (nest.reduced and n != nest.accumulators[number])
        ]
        if any(_overlap(output, other, nest.bounds) for other in (*reads, *nest.outputs[:number])):
            return True
    return False


def _overlap(a: Operand[ir.Value], b: Operand[ir.Value], bounds: Sequence[int]) -> bool:
    if not share_memory(a, b):
        return False
    starts = [operand.source.type.get_strides_and_offset()[1] for operand in (a, b)]
    if base_of(a.source) != base_of(b.source) or DYNAMIC in starts:
        return True
    return bool(np.isin(_touched(a, bounds) + starts[0], _touched(b, bounds) + starts[1]).any())


def _touched(operand: Operand[ir.Value], bounds: Sequence[int]) -> NDArray[np.int64]:
    elements = np.array([operand.access.offset])
    for loop in operand.access.moving():
        steps = np.arange(bounds[loop]) * operand.access.strides[loop]
        elements = np.unique(np.add.outer(elements, steps))
    return elements

"""
Decides whether a nest on memrefs reads and writes the same memory out of step.

Streams run ahead of each other, loops are reordered, and a long body is cut into several jobs. All
of that keeps the result only if no step touches an element that another step writes:

    x[i] = x[i] + 1          in step: each element belongs to one step
    x[2 * i] = x[2 * i + 1]  apart: the reads and the writes never meet
    x[i + 1] = x[i]          out of step: only the core's plain loops give the source's result

Where it is not known at compile time whether two operands meet, they count as out of step.
"""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from npu_compile.dialects.base import DYNAMIC
from npu_compile.lowering.memrefs import base_of, before_casts, in_memory, share_memory
from npu_compile.nest.access import Access
from npu_compile.nest.nest import Nest, Operand
from npu_compile.nest.read import UnreadableError
from npu_compile.nest.tables import Tensor

OUT_OF_STEP = "it reads and writes the same memory out of step"
MOST_WORK = 10_000  # NumPy tries so many solutions before it gives up.


def works_in_place(nest: Nest[Tensor]) -> bool:
    return any(share_memory(a.source, b.source) for a in nest.inputs for b in nest.outputs)


def is_out_of_step(nest: Nest[Tensor]) -> bool:
    """Takes a nest as `read_nest` gives it, before any memref's strides are applied."""
    used = nest.kernel.cone(nest.kernel.results)
    for place, output in enumerate(nest.outputs):
        if any(_clash(output, other, nest.bounds, False) for other in nest.outputs[:place]):
            return True
        for number, read in enumerate(nest.inputs):
            if nest.kernel.inputs[number].uniform and share_memory(read.source, output.source):
                return True  # The body loads from this memref, at any index.
            # A reduction writes an element in many steps, so only its accumulator may read it.
            may_be_equal = not nest.reduced or number == nest.accumulators[place]
            if number in used and _clash(output, read, nest.bounds, may_be_equal):
                return True
    return False


def _clash(
    a: Operand[Tensor], b: Operand[Tensor], bounds: Sequence[int], may_be_equal: bool
) -> bool:
    if not share_memory(a.source, b.source) or (may_be_equal and a == b):
        return False
    try:
        (base, one), (other_base, other) = _from_base(a, bounds), _from_base(b, bounds)
    except UnreadableError:
        return True
    return base != other_base or (not (may_be_equal and one == other) and _meet(one, other, bounds))


def _from_base(operand: Operand[Tensor], bounds: Sequence[int]) -> tuple[object, Access]:
    """Counts the operand's elements from its base, or from itself if its offset is dynamic."""
    value = before_casts(operand.source)
    access = in_memory(value, operand.access, bounds)
    offset = value.type.get_strides_and_offset()[1]
    if offset == DYNAMIC:
        return (value, DYNAMIC), access
    return base_of(value), Access(access.offset + offset, access.strides)


def _meet(a: Access, b: Access, bounds: Sequence[int]) -> bool:
    """NumPy solves this exactly for two views of an array. Neither view is ever read."""
    origin = np.empty(1, np.uint8)

    def view(access: Access) -> NDArray[np.uint8]:
        return as_strided(origin, (2, *bounds), (access.offset, *access.strides))[1:]

    try:
        return np.shares_memory(view(a), view(b), max_work=MOST_WORK)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True

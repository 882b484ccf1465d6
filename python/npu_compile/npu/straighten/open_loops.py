"""An `scf.for` whose end only the run knows, as a loop of its most steps that stops early."""

import math
from contextlib import suppress

from torch_mlir import ir
from torch_mlir.dialects import arith

from npu_compile.dialects.base import DYNAMIC
from npu_compile.nest.access import Access
from npu_compile.nest.sizes import interval_of
from npu_compile.npu.straighten.boxes import Box, UndecidedError
from npu_compile.npu.straighten.peel import SLICES, indices_in

_TRIAL_STEPS = 2  # Two steps show how far a slice moves in each.


def most_steps_of(loop: ir.Operation) -> Box | None:
    """The end is clamped, or else a further step would take a slice outside its tensor."""
    (start, last), (_, end), (step, largest) = map(interval_of, list(loop.operands)[:3])
    plain = isinstance(loop.operands[0].type, ir.IndexType) and "unsignedCmp" not in loop.attributes
    if not (plain and start == last and 0 < step == largest):
        return None
    counter = (Access(int(start), (int(step),)),)
    indices, most = indices_in(loop, Box((_TRIAL_STEPS,), counter)), (end - start + step - 1) / step
    for op in (each.operation for each in loop.regions[0].blocks[0].operations):
        if op.name in SLICES:
            view, whole = op.opview, op.operands[op.name == "tensor.insert_slice"]
            moving = [dim for dim, offset in enumerate(view.static_offsets) if offset == DYNAMIC]
            for dim, offset in zip(moving, view.offsets, strict=True):
                sizes = whole.type.shape[dim], view.static_sizes[dim], view.static_strides[dim]
                with suppress(UndecidedError):
                    at = indices[offset].known
                    if at.strides[0] > 0 and min(sizes) > 0 and _is_linear(offset, loop):
                        spare = sizes[0] - 1 - (sizes[1] - 1) * sizes[2] - at.offset
                        most = min(most, spare // at.strides[0] + 1)
    return Box((int(most),), counter) if 2 <= most < math.inf else None


def _is_linear(offset: ir.Value, loop: ir.Operation) -> bool:
    """A minimum or a remainder may look linear in the first steps, and never leave the tensor."""
    if isinstance(offset, ir.BlockArgument) or offset.owner.operation.parent != loop:
        return True
    op = offset.owner.operation
    scales = op.name == "affine.apply" and not any(
        word in str(op.attributes["map"]) for word in ("div", "mod")
    )
    plain = scales or op.name in ("arith.addi", "arith.subi", "arith.muli", "arith.constant")
    return plain and all(_is_linear(operand, loop) for operand in op.operands)


def steps_taken(loop: ir.Operation, box: Box) -> ir.Value:
    """Builds the number of steps that the run takes."""
    start, end, step = list(loop.operands)[:3]
    count = arith.ceildivui(arith.subi(arith.maxsi(end, start), start), step)
    return arith.minsi(count, arith.constant(count.type, box.bounds[0]))

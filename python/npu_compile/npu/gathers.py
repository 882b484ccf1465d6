"""Writes a nest that gathers rows as a transfer, and generics for the rest of its body."""

from collections.abc import Sequence
from dataclasses import replace

from torch_mlir import ir

from npu_compile.fusion.gathers import LOADS, Gather, find_gather
from npu_compile.nest.access import Access
from npu_compile.nest.nest import Nest, Operand
from npu_compile.nest.tables import Tensor
from npu_compile.nest.write import temporary
from npu_compile.npu.pieces import Assignment, write_assigned, write_pieces
from npu_compile.support.units import Unit
from npu_compile.target.description import Npu

GATHERS = Assignment(Unit.DMA, "it gathers rows")


def gather_for(nest: Nest[Tensor], npu: Npu) -> Gather | None:
    """Only tensors qualify, since a memref's rows might change while they are gathered."""
    found = find_gather(nest) if npu.dma.gathers else None
    if found is None or nest.kernel.operations_by_number[found.load].name != LOADS[0]:
        return None
    on_tensors = isinstance(nest.outputs[0].source.type, ir.RankedTensorType)
    return found if on_tensors and found.table.type.has_static_shape else None


def write_gather(
    gather: Gather, npu: Npu, name: str, fused: Sequence[str], strict: bool
) -> list[ir.Value]:
    def write(part: Nest[Tensor], suffix: str) -> list[ir.Value]:
        if inner := gather_for(part, npu):
            return write_gather(inner, npu, f"{name}/{suffix}", (), strict)
        if part.is_copy:
            moves = Assignment(Unit.DMA, "it only moves data")
            return write_assigned(part, moves, f"{name}/{suffix}")
        return write_pieces(part, npu.vector, f"{name}/{suffix}", (), strict)

    nest, picking = gather.nest, gather.picking
    indices = gather.stored_indices
    if indices is None:
        room = _temporary(nest, picking, gather.index)
        indices = replace(room, source=write(gather.indices_nest(room), "indices")[0])
    if gather.is_all:
        return write_assigned(gather.rows_nest(indices, nest.outputs[0]), GATHERS, name, fused)
    others = [loop for loop in gather.first_row.moving() if loop not in picking]
    loops = picking + sorted(others, key=lambda loop: -abs(gather.first_row.strides[loop]))
    room = _temporary(nest, loops, gather.load)
    (rows,) = write_assigned(
        gather.rows_nest(indices, room).with_loops(loops), GATHERS, name, fused
    )
    return write(gather.rest_nest(replace(room, source=rows)), "rows")


def _temporary(nest: Nest[Tensor], loops: Sequence[int], node: int) -> Operand[Tensor]:
    """Makes room for a node's value in each step of `loops`."""
    shape, count = [nest.bounds[loop] for loop in loops], len(nest.bounds)
    access = Access.row_major(shape).through([Access.index(loop, count) for loop in loops], count)
    element = ir.Type.parse(nest.kernel.nodes[node].type)
    return Operand(temporary(shape, element, nest.outputs[0].source), access)

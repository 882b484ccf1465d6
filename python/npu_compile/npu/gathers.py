"""Writes a nest that gathers rows as a transfer, and generics for the rest of its body."""

from collections.abc import Sequence
from dataclasses import replace

from torch_mlir import ir

from npu_compile.fusion.gathers import Gather, find_gather, room_for
from npu_compile.nest.nest import Nest, Operand
from npu_compile.nest.tables import Tensor
from npu_compile.npu.pieces import Assignment, write_assigned, write_pieces
from npu_compile.support.units import Unit
from npu_compile.target.description import Npu

GATHERS = Assignment(Unit.DMA, "it gathers rows")


def gather_for(nest: Nest[Tensor], npu: Npu) -> Gather | None:
    """The nest must be in step, so that no row changes while it is gathered."""
    found = find_gather(nest) if npu.dma.gathers else None
    return found if found and found.table.type.has_static_shape else None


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
        room = room_for(nest, picking, gather.index)
        indices = _holding(room, write(gather.indices_nest(room), "indices"))
    if gather.is_all:
        return write_assigned(gather.rows_nest(indices, nest.outputs[0]), GATHERS, name, fused)
    others = [loop for loop in gather.first_row.moving() if loop not in picking]
    loops = picking + sorted(others, key=lambda loop: -abs(gather.first_row.strides[loop]))
    room = room_for(nest, loops, gather.load)
    rows = write_assigned(gather.rows_nest(indices, room).with_loops(loops), GATHERS, name, fused)
    return write(gather.rest_nest(_holding(room, rows)), "rows")


def _holding(room: Operand[Tensor], results: list[ir.Value]) -> Operand[Tensor]:
    return replace(room, source=results[0]) if results else room

"""Keeps a tensor that a loop carries in one buffer, where each step would allocate a new one."""

from collections.abc import Sequence

from torch_mlir import ir
from torch_mlir.dialects import memref

from npu_compile.dialects.base import ancestors, barrier, defining_op, remove_barriers, walk
from npu_compile.lowering.memrefs import (
    is_buffer,
    is_constant_global,
    is_row_major,
    memories_of,
    new_copy,
    writers_of,
)

LOOPS = ("scf.for", "scf.while")
_BY_REFERENCE = "npu.by_reference"


def mark_carried_memrefs(module: ir.Module) -> None:
    """Comes before bufferization. A memref that the source carries must stay that very buffer."""
    for loop, by_value in [(op, _carries_values(op, module)) for op in walk(module, *LOOPS)]:
        for number, value in enumerate(loop.operands):
            if is_buffer(value):
                with loop.location, ir.InsertionPoint(loop):
                    carried = new_copy(value) if by_value else barrier(value, _BY_REFERENCE)
                loop.operands[number] = carried


def _carries_values(loop: ir.Operation, module: ir.Module) -> bool:
    """
    Says whether the loop hands on new memrefs as it would tensors.

    If nothing writes a memref once the loop has taken it, a copy of it is just as good.
    """
    end = loop.regions[-1].blocks[0].operations[-1].operation
    taken = [(op, value) for op in (loop, end) for value in op.operands if is_buffer(value)]
    memories = [(op, memory) for op, value in taken for memory in memories_of(value)]
    makers = (defining_op(memory) for _, memory in memories if isinstance(memory, ir.Value))
    return (
        any(op and op.name == "memref.alloc" and loop in ancestors(op) for op in makers)
        and all(is_row_major(value.type) for _, value in taken)
        and all(
            _is_complete(memory, op)
            if isinstance(memory, ir.Value)
            else is_constant_global(memory, module)
            for op, memory in memories
        )
    )


def _is_complete(memory: ir.Value, taker: ir.Operation) -> bool:
    """Says whether all that writes `memory` comes before `taker`."""
    writers, maker = writers_of(memory), defining_op(memory)
    if maker is None or maker.name != "memref.alloc":
        return not writers

    def in_its_block(op: ir.Operation) -> ir.Operation | None:
        return next((o for o in (op, *ancestors(op)) if o.parent and o.block == maker.block), None)

    last = in_its_block(taker) or maker.block.operations[-1]  # An inner loop hands it on there.
    return all((op := in_its_block(writer)) and op.is_before_in_block(last) for writer in writers)


def give_loops_their_own_buffers(module: ir.Module) -> None:
    for loop in walk(module, *LOOPS)[::-1]:
        end = loop.regions[-1].blocks[0].operations[-1].operation
        first = len(loop.operands) - len(end.operands)
        carried = [
            number
            for number, value in enumerate(end.operands)
            if is_buffer(value) and value.type.has_static_shape
            if not _made_by(loop.operands[first + number], _BY_REFERENCE)
        ]
        with loop.location:
            with ir.InsertionPoint(loop):
                # One-shot bufferization gave the loop a copy of whatever is needed after it.
                starts = [loop.operands[first + number] for number in carried]
                homes = [start if _is_new(start) else new_copy(start) for start in starts]
            with ir.InsertionPoint(end):
                _assign(homes, [end.operands[number] for number in carried])
            for number, home in zip(carried, homes, strict=True):
                with ir.InsertionPoint(loop):
                    same = memref.cast(end.operands[number].type, home)
                loop.operands[first + number] = end.operands[number] = same
    remove_barriers(module, _BY_REFERENCE)


def _assign(homes: Sequence[ir.Value], values: Sequence[ir.Value]) -> None:
    """Copies all at once: a value that is not a new buffer may live in another one's home."""
    safe = [value if len(values) == 1 or _is_new(value) else new_copy(value) for value in values]
    for value, home in zip(safe, homes, strict=True):
        memref.copy(value, home)


def _is_new(value: ir.Value) -> bool:
    return _made_by(value, "memref.alloc")


def _made_by(value: ir.Value, name: str) -> bool:
    maker = defining_op(value)
    return maker is not None and maker.name == name

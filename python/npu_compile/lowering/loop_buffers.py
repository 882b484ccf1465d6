"""Keeps a tensor that a loop carries in one buffer, where each step would allocate a new one."""

from collections.abc import Sequence

from torch_mlir import ir
from torch_mlir.dialects import memref

from npu_compile.dialects.base import defining_op, walk
from npu_compile.lowering.memrefs import is_buffer

LOOPS = ("scf.for", "scf.while")


def give_loops_their_own_buffers(module: ir.Module) -> None:
    for loop in walk(module, *LOOPS)[::-1]:
        end = loop.regions[-1].blocks[0].operations[-1].operation
        first = len(loop.operands) - len(end.operands)
        carried = [
            number
            for number, value in enumerate(end.operands)
            if is_buffer(value) and value.type.has_static_shape
        ]
        with loop.location:
            with ir.InsertionPoint(loop):
                # One-shot bufferization gave the loop a copy of whatever is needed after it.
                starts = [loop.operands[first + number] for number in carried]
                homes = [start if _is_new(start) else _copy_of(start) for start in starts]
            with ir.InsertionPoint(end):
                _assign(homes, [end.operands[number] for number in carried])
            for number, home in zip(carried, homes, strict=True):
                with ir.InsertionPoint(loop):
                    same = memref.cast(end.operands[number].type, home)
                loop.operands[first + number] = end.operands[number] = same


def _assign(homes: Sequence[ir.Value], values: Sequence[ir.Value]) -> None:
    """Copies all at once: a value that is not a new buffer may live in another one's home."""
    safe = [value if len(values) == 1 or _is_new(value) else _copy_of(value) for value in values]
    for value, home in zip(safe, homes, strict=True):
        memref.copy(value, home)


def _is_new(value: ir.Value) -> bool:
    maker = defining_op(value)
    return maker is not None and maker.name == "memref.alloc"


def _copy_of(value: ir.Value) -> ir.Value:
    buffer = memref.alloc(ir.MemRefType.get(value.type.shape, value.type.element_type), [], [])
    memref.copy(value, buffer)
    return buffer

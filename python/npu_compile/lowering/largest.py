"""Gives a buffer whose size only the run knows the memory of its largest size."""

from torch_mlir import ir
from torch_mlir.dialects import memref

from npu_compile.dialects.base import index, replace_op, users, walk
from npu_compile.lowering.memrefs import buffer_bytes
from npu_compile.nest.limits import first_part
from npu_compile.nest.sizes import is_open, most_of

_ANY_LAYOUT = ("linalg.", "memref.load", "memref.store", "memref.copy", "memref.dim")


def allocate_the_largest(module: ir.Module) -> None:
    """A buffer with no maximum stays as it is, and is refused later."""
    for op in walk(module, "memref.alloc", "memref.alloca"):
        kind = op.result.type
        shape = [most_of(op.result, dim) for dim in range(kind.rank)]
        if kind.has_static_shape or None in shape or kind != _plain(kind.shape, kind):
            continue
        for user in users(op.result):
            if user.name == "memref.dealloc":
                user.erase()
        dims = [dim for dim, extent in enumerate(kind.shape) if is_open(extent)]
        with op.location, ir.InsertionPoint(op):
            if all(user.name.startswith(_ANY_LAYOUT) for user in users(op.result)):
                whole = memref.alloc(_plain(shape, kind), [], [])
                part = first_part(whole, dict(zip(dims, op.operands, strict=True)))
            else:  # Its users count on rows that follow each other, whatever their length.
                size, byte = buffer_bytes(_plain(shape, kind)), ir.IntegerType.get_signless(8)
                whole = memref.alloc(ir.MemRefType.get([size], byte), [], [])
                start = index(0)
                part = memref.view(kind, whole, start, list(op.operands))
        replace_op(op, part)


def _plain(shape: list[int | None], like: ir.Type) -> ir.Type:
    return ir.MemRefType.get(shape, like.element_type)

"""Views of buffers, which share their memory."""

from dataclasses import replace
from math import prod

from torch_mlir import ir

from npu_compile.reference.buffers import Buffer, row_major
from npu_compile.reference.interpreter import Interpreter, Run
from npu_compile.reference.operations.indices import mixed, slicer
from npu_compile.reference.operations.table import means
from npu_compile.reference.operations.tensors import new_shape
from npu_compile.reference.values import Value, dtype_of, index


@means("memref.cast", "memref.memory_space_cast", "memref.assume_alignment", "tensor.cast")
@means("memref.distinct_objects", "vector.type_cast")
def _unchanged(_: Interpreter, __: ir.Operation) -> Run:
    return lambda *operands: list(operands)


@means("memref.subview")
def _subview(interpreter: Interpreter, op: ir.Operation) -> Run:
    axes_of, rank = slicer(interpreter, op), op.result.type.rank
    static, kept = list(op.attributes["static_sizes"]), list[int]()
    for axis, size in enumerate(static):  # A view may drop axes of size 1.
        if len(kept) < rank and size == op.result.type.shape[len(kept)]:
            kept.append(axis)

    def run(buffer: Buffer, *operands: Value) -> Buffer:
        axes = axes_of(buffer.shape, operands)
        return replace(
            buffer,
            shape=tuple(len(axes[n]) for n in kept),
            strides=tuple(buffer.strides[n] * axes[n].step for n in kept),
            offset=buffer.places([each.start for each in axes]),
        )

    return run


@means("memref.collapse_shape", "memref.expand_shape", "memref.reshape")
def _reshape(_: Interpreter, op: ir.Operation) -> Run:
    shape_of = new_shape(op)
    return lambda buffer, *rest: buffer.reshaped(shape_of(buffer.shape, rest))


@means("memref.transpose")
def _transpose(_: Interpreter, op: ir.Operation) -> Run:
    order = [each.position for each in op.attributes["permutation"].value.results]
    return lambda buffer: replace(
        buffer,
        shape=tuple(buffer.shape[n] for n in order),
        strides=tuple(buffer.strides[n] for n in order),
    )


@means("memref.reinterpret_cast")
def _reinterpret(interpreter: Interpreter, op: ir.Operation) -> Run:
    static = [list(op.attributes[f"static_{name}"]) for name in ("offsets", "sizes", "strides")]

    def run(buffer: Buffer, *operands: Value) -> Buffer:
        dynamic = iter(operands)
        (offset,), shape, strides = (tuple(mixed(each, dynamic)) for each in static)
        spans = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
        least, most = (offset + sum(pick(span, 0) for span in spans) for pick in (min, max))
        outside = all(shape) and (least < 0 or most >= buffer.data.size)
        interpreter.forbid(outside, op, "a view is larger than its memory")
        return replace(buffer, shape=shape, strides=strides, offset=offset)

    return run


@means("memref.view")
def _view(interpreter: Interpreter, op: ir.Operation) -> Run:
    static, dtype = op.result.type.shape, dtype_of(op.result.type)

    def run(buffer: Buffer, shift: Value, *sizes: Value) -> Buffer:
        shape, start = tuple(mixed(static, iter(sizes))), buffer.offset + shift.number
        part = slice(start, start + prod(shape) * dtype.itemsize)
        outside = start < 0 or part.stop > buffer.data.size
        interpreter.forbid(outside, op, "a view is larger than its memory")
        doubts = buffer.doubts[part].reshape(-1, dtype.itemsize)
        return Buffer(buffer.data[part].view(dtype), doubts, shape, row_major(shape))

    return run


@means("memref.extract_strided_metadata")
def _metadata(_: Interpreter, __: ir.Operation) -> Run:
    return lambda buffer: [
        replace(buffer, shape=(), strides=(), offset=0),
        *map(index, (buffer.offset, *buffer.shape, *buffer.strides)),
    ]

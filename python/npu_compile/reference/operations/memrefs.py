"""Buffers: their elements, their views, and their conversions to and from tensors."""

from dataclasses import replace
from math import prod

import numpy as np
from torch_mlir import ir
from torch_mlir.dialects import arith

from npu_compile.reference.interpreter import Interpreter, Run
from npu_compile.reference.operations import floats, integers
from npu_compile.reference.operations.constants import unwritten
from npu_compile.reference.operations.table import (
    checked_places,
    doubts_of,
    means,
    mixed,
    signed,
    slicer,
)
from npu_compile.reference.operations.tensors import new_shape
from npu_compile.reference.values import Buffer, Integers, Value, dtype_of, index, row_major


@means("memref.load")
def load(interpreter: Interpreter, op: ir.Operation) -> Run:
    def run(buffer: Buffer, *indices: Value) -> Value:
        places = checked_places(interpreter, op, buffer, signed(indices))
        return buffer.read(places).doubted(doubts_of(indices))

    return run


@means("memref.store")
def store(interpreter: Interpreter, op: ir.Operation) -> Run:
    def run(value: Value, buffer: Buffer, *indices: Value) -> None:
        places = checked_places(interpreter, op, buffer, signed(indices))
        buffer.write(places, value.doubted(doubts_of(indices) | interpreter.control))

    return run


def combiner(number: int, kind: ir.Type) -> Run:
    """The operation that an `AtomicRMWKind` stands for."""
    name = arith.AtomicRMWKind(number).name
    if name == "assign":
        return lambda _, new: new
    if not name.endswith("f"):
        return integers.binary(f"arith.{name.removesuffix('i')}i", Integers.of(kind))
    compute = floats.arithmetic(f"arith.{name}", dtype_of(kind))
    return lambda a, b: Value(compute(a.data, b.data), a.doubts | b.doubts)


@means("memref.atomic_rmw", "memref.generic_atomic_rmw")
def _update(interpreter: Interpreter, op: ir.Operation) -> Run:
    read, write = load(interpreter, op), store(interpreter, op)

    def update(change: Run, *place: Value) -> Value:
        old: Value = read(*place)
        write(change(old), *place)
        return old

    if len(op.regions):
        body = interpreter.region(op.regions[0])
        return lambda *place: update(lambda old: body(old)[0], *place)
    combine = combiner(op.attributes["kind"].value, op.result.type)
    return lambda value, *place: update(lambda old: combine(old, value), *place)


@means("memref.copy", "bufferization.materialize_in_destination")
def _copy(interpreter: Interpreter, _: ir.Operation) -> Run:
    def run(source: Buffer | Value, target: Buffer | Value) -> Value:
        value = source.read() if isinstance(source, Buffer) else source
        if isinstance(target, Buffer):
            target.write(target.places(), value.doubted(interpreter.control))
        return value

    return run


@means("bufferization.to_tensor")
def _to_tensor(_: Interpreter, __: ir.Operation) -> Run:
    return Buffer.read


@means("bufferization.to_buffer", "bufferization.clone")
def _to_buffer(_: Interpreter, __: ir.Operation) -> Run:
    return lambda source: Buffer.holding(source.read() if isinstance(source, Buffer) else source)


@means("memref.realloc")
def _realloc(interpreter: Interpreter, op: ir.Operation) -> Run:
    junk, static = unwritten(interpreter, op, op.result.type), op.result.type.shape

    def run(old: Buffer, *size: Value) -> Buffer:
        new = Buffer.holding(junk(mixed(static, iter(size))))
        kept = [np.arange(min(*old.shape, *new.shape))]
        new.write(new.places(kept), old.read(old.places(kept)))
        return new

    return run


@means("memref.dealloc", "bufferization.dealloc_tensor", "memref.prefetch", "affine.prefetch")
def _nothing(_: Interpreter, __: ir.Operation) -> None:
    return None


@means("memref.cast", "memref.memory_space_cast", "memref.assume_alignment", "tensor.cast")
@means("memref.distinct_objects")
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
    """An element's first byte keeps its doubts."""
    static, dtype = op.result.type.shape, dtype_of(op.result.type)

    def run(buffer: Buffer, shift: Value, *sizes: Value) -> Buffer:
        shape, start = tuple(mixed(static, iter(sizes))), buffer.offset + shift.number
        part = slice(start, start + prod(shape) * dtype.itemsize)
        outside = start < 0 or part.stop > buffer.data.size
        interpreter.forbid(outside, op, "a view is larger than its memory")
        doubts = buffer.doubts[part][:: dtype.itemsize]
        return Buffer(buffer.data[part].view(dtype), doubts, shape, row_major(shape))

    return run


@means("memref.extract_strided_metadata")
def _metadata(_: Interpreter, __: ir.Operation) -> Run:
    return lambda buffer: [
        replace(buffer, shape=(), strides=(), offset=0),
        *map(index, (buffer.offset, *buffer.shape, *buffer.strides)),
    ]

"""Reading, writing and copying buffers, and converting them to and from tensors."""

from collections.abc import Callable

import numpy as np
from torch_mlir import ir
from torch_mlir.dialects import arith

from npu_compile.reference.buffers import Buffer, contents
from npu_compile.reference.interpreter import Interpreter, Run
from npu_compile.reference.operations import floats, integers
from npu_compile.reference.operations.constants import unwritten
from npu_compile.reference.operations.indices import checked, mixed, signed
from npu_compile.reference.operations.table import means
from npu_compile.reference.values import Data, Integers, Value, doubts_of, dtype_of, vector_shape


def _locator(interpreter: Interpreter, op: ir.Operation) -> Callable[..., Data]:
    """A function from a buffer and indices to the places of one element, which may be a vector."""
    inner = np.indices(vector_shape((op.results or op.operands)[0].type), sparse=True)
    return lambda buffer, indices: buffer.places(
        checked(interpreter, op, buffer.shape, signed(indices)) + inner
    )


@means("memref.load")
def load(interpreter: Interpreter, op: ir.Operation) -> Run:
    places_of = _locator(interpreter, op)

    def run(buffer: Buffer, *indices: Value) -> Value:
        places = places_of(buffer, indices)
        return buffer.read(places).doubted(doubts_of(indices))

    return run


@means("memref.store")
def store(interpreter: Interpreter, op: ir.Operation) -> Run:
    places_of = _locator(interpreter, op)

    def run(value: Value, buffer: Buffer, *indices: Value) -> None:
        places = places_of(buffer, indices)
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


def identity(number: int, kind: ir.Type) -> Value:
    """What a reduction by an `AtomicRMWKind` starts from."""
    name = arith.AtomicRMWKind(number).name
    if name.endswith("f"):
        limits = {"addf": 0, "mulf": 1, "maximumf": -np.inf, "minimumf": np.inf}
        return Value(np.array(limits.get(name, np.nan), dtype_of(kind)))
    bits = Integers.of(kind)
    starts = {"muli": 1, "andi": -1, "minu": -1, "maxs": bits.sign, "mins": bits.sign - 1}
    return Value(bits.wrapped(starts.get(name, 0)))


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
    return lambda source, target: interpreter.deliver(contents(source), target)


@means("bufferization.to_tensor")
def _to_tensor(_: Interpreter, __: ir.Operation) -> Run:
    return Buffer.read


@means("bufferization.to_buffer", "bufferization.clone")
def _to_buffer(_: Interpreter, __: ir.Operation) -> Run:
    return lambda source: Buffer.holding(contents(source))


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

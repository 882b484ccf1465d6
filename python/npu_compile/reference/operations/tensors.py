"""The tensor dialect. Every result is a new value."""

from collections.abc import Callable, Sequence
from math import prod

import numpy as np
from torch_mlir import ir

from npu_compile.reference.buffers import Buffer, contents
from npu_compile.reference.interpreter import Interpreter, Run
from npu_compile.reference.operations.constants import unwritten
from npu_compile.reference.operations.indices import checked, mixed, signed, slicer
from npu_compile.reference.operations.lanes import tabulated
from npu_compile.reference.operations.table import means
from npu_compile.reference.values import Data, Integers, Value, doubts_of, index, joined


def with_part(whole: Value, where: Data, part: Value) -> Value:
    """A copy of `whole` that has `part` at a NumPy index."""

    def put(old: Data, new: Data) -> Data:
        copy = np.array(old)
        copy[where] = np.reshape(new, np.shape(copy[where]))[()]
        return copy

    return joined([whole, part], put)


def _slices(axes: Sequence[range]) -> tuple[slice, ...]:
    return tuple(
        slice(r.start, r.stop if r.stop >= 0 else None, r.step) if r else slice(0) for r in axes
    )


@means("tensor.dim", "memref.dim")
def _dim(interpreter: Interpreter, op: ir.Operation) -> Run:
    def run(shaped: Value | Buffer, axis: Value) -> Value:
        interpreter.forbid(axis.data >= len(shaped.shape), op, "there is no such axis")
        return index(np.take(shaped.shape, signed([axis])[0], mode="clip"))

    return run


@means("tensor.rank", "memref.rank")
def _rank(_: Interpreter, __: ir.Operation) -> Run:
    return lambda shaped: index(len(shaped.shape))


@means("tensor.extract")
def _extract(interpreter: Interpreter, op: ir.Operation) -> Run:
    def run(tensor: Value, *indices: Value) -> Value:
        where = checked(interpreter, op, tensor.shape, signed(indices))
        return tensor.moved(lambda x: x[where]).doubted(doubts_of(indices))

    return run


@means("tensor.insert")
def _insert(interpreter: Interpreter, op: ir.Operation) -> Run:
    def run(element: Value, tensor: Value, *indices: Value) -> Value:
        where = checked(interpreter, op, tensor.shape, signed(indices))
        return with_part(tensor, where, element).doubted(doubts_of(indices))

    return run


@means("tensor.extract_slice")
def _extract_slice(interpreter: Interpreter, op: ir.Operation) -> Run:
    axes_of, static = slicer(interpreter, op), op.result.type.shape
    varying = [n for n, s in enumerate(op.attributes["static_sizes"]) if s < 0]

    def run(tensor: Value, *operands: Value) -> Value:
        axes = axes_of(tensor.shape, operands)
        shape = mixed(static, (index(len(axes[n])) for n in varying))  # Axes of size 1 may be gone.
        part = tensor.moved(lambda x: np.reshape(x[_slices(axes)], shape))
        return part.doubted(doubts_of(operands))

    return run


@means("tensor.insert_slice")
def insert_slice(interpreter: Interpreter, op: ir.Operation) -> Run:
    axes_of = slicer(interpreter, op)

    def run(part: Value, tensor: Value, *operands: Value) -> Value:
        where = _slices(axes_of(tensor.shape, operands))
        return with_part(tensor, where, part).doubted(doubts_of(operands))

    return run


def new_shape(op: ir.Operation) -> Callable[[Sequence[int], Sequence[Data]], list[int]]:
    """A function from the old shape and a reshape's other operands to the new shape."""
    if op.name.endswith("collapse_shape"):
        groups = [[axis.value for axis in group] for group in op.attributes["reassociation"]]
        return lambda old, _: [prod(old[axis] for axis in group) for group in groups]
    if op.name.endswith("expand_shape"):
        static = list(op.attributes["static_output_shape"])
        return lambda _, sizes: mixed(static, iter(sizes))
    kind = Integers.of(op.operands[1].type)
    return lambda _, given: list(map(int, kind.signed(contents(given[0]).data)))


@means("tensor.collapse_shape", "tensor.expand_shape", "tensor.reshape")
def _reshape(interpreter: Interpreter, op: ir.Operation) -> Run:
    shape_of = new_shape(op)

    def run(tensor: Value, *rest: Value) -> Value:
        shape = shape_of(tensor.shape, rest)
        interpreter.forbid(prod(shape) != prod(tensor.shape), op, "a reshape changes the size")
        return tensor.moved(lambda x: np.reshape(x, shape))

    return run


@means("tensor.concat")
def _concat(_: Interpreter, op: ir.Operation) -> Run:
    axis = op.attributes["dim"].value
    return lambda *parts: joined(parts, lambda *arrays: np.concatenate(arrays, axis))


@means("tensor.from_elements", "vector.from_elements")
def _from_elements(interpreter: Interpreter, op: ir.Operation) -> Run:
    shape, empty = op.result.type.shape, unwritten(interpreter, op, op.result.type)
    return lambda *elements: (
        joined(elements, lambda *each: np.stack(each).reshape(shape)) if elements else empty(shape)
    )


@means("tensor.splat", "vector.broadcast")
def _splat(_: Interpreter, op: ir.Operation) -> Run:
    static = op.result.type.shape

    def run(value: Value, *sizes: Value) -> Value:
        shape = mixed(static, iter(sizes))
        return value.moved(lambda x: np.broadcast_to(x, shape))

    return run


@means("tensor.generate")
def _generate(interpreter: Interpreter, op: ir.Operation) -> Run:
    static, table = op.result.type.shape, tabulated(interpreter, op)
    return lambda *sizes: table(np.ones(mixed(static, iter(sizes)), bool))


@means("tensor.pad")
def _pad(interpreter: Interpreter, op: ir.Operation) -> Run:
    """A negative amount cuts elements off."""
    static = [list(op.attributes[f"static_{side}"]) for side in ("low", "high")]
    table = tabulated(interpreter, op)

    def run(tensor: Value, *amounts: Value) -> Value:
        dynamic = iter(amounts)
        shape, source, target = [], [], []
        for size, low, high in zip(tensor.shape, *[mixed(each, dynamic) for each in static]):
            interpreter.forbid(low + size + high < 0, op, "a pad has a negative size")
            cut, kept = max(0, -low), max(0, size + min(0, low) + min(0, high))
            shape.append(low + size + high)
            source.append(slice(cut, cut + kept))
            target.append(slice(max(0, low), max(0, low) + kept))
        border = np.ones(shape, bool)
        border[tuple(target)] = False
        inside = tensor.moved(lambda x: x[tuple(source)])
        return with_part(table(border), tuple(target), inside).doubted(doubts_of(amounts))

    return run

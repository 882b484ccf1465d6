"""The table of meanings, and what several of them need to read an operation."""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from operator import or_
from typing import TypeVar

import numpy as np
from torch_mlir import ir

from npu_compile.reference.interpreter import Interpreter, Meaning
from npu_compile.reference.values import Buffer, Data, Doubts, Value

M = TypeVar("M", bound=Meaning)

MEANINGS: dict[str, Meaning] = {}


def means(*names: str) -> Callable[[M], M]:
    """Enters a function into the table, as the meaning of these operations."""

    def enter(meaning: M) -> M:
        MEANINGS.update(dict.fromkeys(names, meaning))
        return meaning

    return enter


def doubts_of(values: Sequence[Value]) -> Doubts:
    return reduce(or_, (value.doubts for value in values), 0)


def signed(indices: Sequence[Value]) -> list[Data]:
    return [each.data.view(np.int64) for each in indices]


def mixed(static: Sequence[int], dynamic: Iterator[Value]) -> list[int]:
    """A list of sizes or offsets, of which operands supply those that are not static."""
    return [next(dynamic).number if ir.ShapedType.is_dynamic_size(n) else n for n in static]


def checked_places(
    interpreter: Interpreter, op: ir.Operation, buffer: Buffer, indices: Sequence[Data]
) -> Data:
    """Where these elements are. A lane that is not active may have any index, and gets 0."""
    inside = []
    for axis, (at, size) in enumerate(zip(indices, buffer.shape, strict=True)):
        outside = (at < 0) | (at >= size)
        if np.any(outside):
            interpreter.forbid(outside, op, f"an index is out of range on axis {axis}")
            at = np.where(outside, 0, at)
        inside.append(at)
    return buffer.places(inside)


def slicer(
    interpreter: Interpreter, op: ir.Operation
) -> Callable[[Sequence[int], Sequence[Value]], list[range]]:
    """A function from a shape and an operation's offsets, sizes and strides to the slice's axes."""
    static = [list(op.attributes[f"static_{name}"]) for name in ("offsets", "sizes", "strides")]

    def axes(shape: Sequence[int], operands: Sequence[Value]) -> list[range]:
        dynamic, found = iter(operands), []
        for axis, (first, size, step) in enumerate(zip(*[mixed(s, dynamic) for s in static])):
            ends = (first, first + (size - 1) * step) if size else ()
            outside = size < 0 or not step or any(not 0 <= end < shape[axis] for end in ends)
            interpreter.forbid(outside, op, f"a slice is out of range on axis {axis}")
            found.append(range(first, first + size * step, step))
        return found

    return axes

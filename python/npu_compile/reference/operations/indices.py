"""Indices, sizes and slices, and the checks that they are in range."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from torch_mlir import ir

from npu_compile.reference.interpreter import Interpreter
from npu_compile.reference.values import Data, Value, some


def signed(indices: Sequence[Value]) -> list[Data]:
    return [each.data.view(np.int64) if each.data.ndim else each.number for each in indices]


def mixed(static: Sequence[int], dynamic: Iterator[Value]) -> list[int]:
    """A list of sizes or offsets, of which operands supply those that are not static."""
    return [next(dynamic).number if ir.ShapedType.is_dynamic_size(n) else n for n in static]


def _outside(what: str, axis: int, shape: Sequence[int], does: str) -> str:
    return f"{what} is out of range on axis {axis}, whose size is {shape[axis]}: it {does}"


def checked(
    interpreter: Interpreter, op: ir.Operation, shape: Sequence[int], indices: Sequence[Data]
) -> tuple[Data, ...]:
    """The same indices. A lane that is not active may have any index, and gets 0."""
    inside = list(indices)
    for axis, at in enumerate(indices):
        if some(outside := (at < 0) | (at >= shape[axis])):
            if some(wrong := outside & interpreter.active):
                first = np.extract(*np.broadcast_arrays(wrong, at))[0]
                interpreter.forbid(wrong, op, _outside("an index", axis, shape, f"is {first}"))
            inside[axis] = np.where(outside, 0, at)
    return tuple(inside)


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
            if outside:
                fault = _outside("a slice", axis, shape, f"takes {size} from {first}")
                interpreter.forbid(outside, op, fault)
            found.append(range(first, first + size * step, step))
        return found

    return axes

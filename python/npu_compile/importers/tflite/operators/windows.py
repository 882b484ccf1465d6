"""Reductions over sliding windows of NHWC images."""

from collections.abc import Callable, Sequence

import numpy as np
from torch_mlir import ir
from torch_mlir.dialects import linalg, tensor

from npu_compile.importers.lower.moves import padded
from npu_compile.importers.lower.scalars import Scalar, UnsupportedError
from npu_compile.importers.lower.tensors import Index, Read, Tensor
from npu_compile.importers.lower.windows import Slide
from npu_compile.importers.tflite.model import Operator
from npu_compile.nest.access import Access
from npu_compile.nest.write import build_generic

_VALID = 1  # The other kind of padding is SAME.


def slide(op: Operator, axis: str, size: int, taps: int) -> Slide:
    """`axis` is H or W."""
    stride, dilation = op.options[f"Stride{axis}"], op.options[f"Dilation{axis}Factor"] or 1
    reach = (taps - 1) * dilation + 1
    if stride < 1:
        raise UnsupportedError(f"it has the stride {stride}")
    steps = -(-(size - reach + 1 if op.options["Padding"] == _VALID else size) // stride)
    if steps < 1:
        raise UnsupportedError("its window is larger than its input")
    both = max((steps - 1) * stride + reach - size, 0)
    return Slide(size, steps, taps, stride, dilation, both // 2, both - both // 2)


def window_of(op: Operator, x: Tensor, taps: Sequence[int]) -> list[Slide]:
    return [slide(op, *each) for each in zip("HW", x.shape[1:3], taps, strict=True)]


def through(
    window: Sequence[Slide], x: Tensor, fill: float, first_tap: int, channel: Index
) -> Read:
    """Reads the padded image. The first three loops are the batch and the window's position."""
    before, after = [s.before for s in window], [max(s.overhang, 0) for s in window]
    places = [s.index(1 + axis, first_tap + axis) for axis, s in enumerate(window)]
    return padded(x, [0, *before, 0], [0, *after, 0], fill), [{0: 1}, *places, channel]


def plainly(x: Tensor, *loops: int) -> Read:
    return x, [{loop: 1} for loop in loops]


def filled(shape: Sequence[int], value: ir.Value) -> ir.Value:
    return linalg.fill(value, outs=[tensor.empty(list(shape), value.type)])


def accumulate(
    out: ir.Value, reads: Sequence[Read], reduced: int, body: Callable[..., ir.Value]
) -> ir.Value:
    """One generic over the axes of `out` and `reduced` more loops.

    `body` takes a `Scalar` for each read, and then the accumulator as it is. Unlike `compute`, this
    keeps loops of one step, since schedules count them, and takes an accumulator of any width.
    """
    rank = out.type.rank
    loops = range(rank + reduced)

    def accesses(indices: Sequence[Index]) -> list[Access]:
        return [Access(0, tuple(index.get(loop, 0) for loop in loops)) for index in indices]

    def block(arguments: list[ir.Value]) -> list[ir.Value]:
        dtypes: list[np.dtype[np.generic]] = [x.dtype for x, _ in reads]
        return [body(*map(Scalar, arguments, dtypes), arguments[-1])]

    ins = [(x.stored(), accesses(indices)) for x, indices in reads]
    outs = [(out, accesses([{loop: 1} for loop in range(rank)]))]
    return build_generic(ins, outs, [loop >= rank for loop in loops], block).result

"""The RESIZE operators on NHWC images, with Micro's coordinates and rounding."""

from functools import reduce
from itertools import product

import numpy as np
from torch_mlir.dialects import linalg

from npu_compile.dialects.elements import Array
from npu_compile.importers.lower.moves import repeated
from npu_compile.importers.lower.rescale import right
from npu_compile.importers.lower.scalars import Scalar
from npu_compile.importers.lower.tables import element
from npu_compile.importers.lower.tensors import Read, Tensor, compute, integers
from npu_compile.importers.network import is_float
from npu_compile.importers.tflite.model import Operator
from npu_compile.importers.tflite.operators.moves import picked
from npu_compile.importers.tflite.operators.values import F32, I32, I64, Lowering, Value

_ONE = 1 << 10  # On integers, coordinates and weights have 10 fractional bits.


def _spans(op: Operator, old: int, new: int) -> tuple[int, int]:
    corners = int(op.options["AlignCorners"] and new > 1)
    return old - corners, new - corners


def _centres(op: Operator, old: int, new: int) -> Array:
    scale = np.divide(*_spans(op, old, new), dtype=F32)
    return np.asarray((np.arange(new, dtype=F32) + op.options["HalfPixelCenters"] / 2) * scale)


def _nearest(op: Operator, x: Tensor, size: Value) -> Tensor:
    counts = [1] * 4
    for axis, new in enumerate(integers(size), 1):
        old = x.shape[axis]
        places = _centres(op, old, new).astype(float) + op.options["AlignCorners"] / 2
        sources = np.clip(np.floor(places), 0, old - 1).astype(int)
        if np.array_equal(sources, np.repeat(range(old), new // old)):
            counts[axis] = new // old
        else:
            x = picked(x, axis, sources.tolist())
    return repeated(x, counts)


def _neighbours(op: Operator, x: Tensor, axis: int, new: int) -> list[Read]:
    """For each new pixel: the old one before it, its weight, the one after it, and its weight."""
    old, is_centred = x.shape[axis], op.options["HalfPixelCenters"]
    if is_float(x.dtype):
        one, dtype, places = 1, x.dtype, _centres(op, old, new) - is_centred / 2
    else:
        source, target = _spans(op, old, new)
        step = (_ONE * source + target // 2) // target
        one, dtype = _ONE, I32 if x.dtype.itemsize == 1 else I64
        places = np.arange(new) * step + is_centred * (step // 2 - _ONE // 2)
    before, after = np.clip([places // one, -(-places // one)], 0, old - 1)
    share = places - before * one
    tables = zip((before, one - share, after, share), (I32, dtype) * 2)
    return [(Tensor.constant(*table), [{axis: 1}]) for table in tables]


def _bilinear(op: Operator, x: Value, size: Value) -> Tensor:
    stored, (rows, columns) = x.stored(), integers(size)

    def pixel(row: Scalar, column: Scalar) -> Scalar:
        return element(
            stored, x.dtype, linalg.IndexOp(0).result, row, column, linalg.IndexOp(3).result
        )

    def body(*taps: Scalar) -> Scalar:
        corners = product((taps[0:2], taps[2:4]), (taps[4:6], taps[6:8]))
        terms = (high * wide * pixel(row, column) for (row, high), (column, wide) in corners)
        total = reduce(Scalar.__add__, terms)
        if is_float(x.dtype):
            return total
        sign = right(total, 8 * total.dtype.itemsize - 1)  # A half rounds away from zero.
        return right(total + sign + _ONE**2 // 2, 20).to(x.dtype)

    reads = [*_neighbours(op, x, 1, rows), *_neighbours(op, x, 2, columns)]
    return compute([x.shape[0], rows, columns, x.shape[3]], reads, body)


OPERATORS: dict[str, Lowering] = {
    "RESIZE_NEAREST_NEIGHBOR": _nearest,
    "RESIZE_BILINEAR": _bilinear,
}

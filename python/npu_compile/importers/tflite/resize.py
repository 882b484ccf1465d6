"""The RESIZE operators on NHWC images, with TensorFlow Lite Micro's coordinates and rounding."""

from collections.abc import Sequence
from functools import reduce
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch_mlir import ir
from torch_mlir.dialects import arith, linalg, tensor

from npu_compile.importers.lower.resize import nearest
from npu_compile.importers.lower.scalars import Scalar, UnsupportedError
from npu_compile.importers.lower.tensors import Tensor, compute
from npu_compile.importers.tflite.model import Operator

_ONE = 1 << 10  # Bilinear coordinates and weights have 10 fractional bits.
_AXES = (1, 2)


def resize_nearest(image: Tensor, shape: Sequence[int], layer: Operator) -> Tensor:
    sources = [_nearest(image.shape[axis], shape[axis], layer) for axis in _AXES]
    try:
        return nearest(image, [np.arange(shape[0]), *sources, np.arange(shape[3])])
    except UnsupportedError:  # There are too many runs to copy, so each pixel is looked up.
        tables = [(Tensor.constant(source), [{axis: 1}]) for source, axis in zip(sources, _AXES)]
        return compute(shape, tables, lambda y, x: _pixel(image, y, x))


def resize_bilinear(image: Tensor, shape: Sequence[int], layer: Operator) -> Tensor:
    bits = 32 * image.dtype.itemsize
    tables = [
        (Tensor.constant(table), [{axis: 1}])
        for axis in _AXES
        for table in _neighbours(image.shape[axis], shape[axis], layer, bits)
    ]

    def interpolated(*taps: Scalar) -> Scalar:
        rows, columns = (taps[0:2], taps[2:4]), (taps[4:6], taps[6:8])
        terms = (
            y_weight * x_weight * _pixel(image, y, x)
            for (y, y_weight), (x, x_weight) in product(rows, columns)
        )
        total = reduce(Scalar.__add__, terms)
        negative = total.apply(None, "arith.shrsi", None, bits - 1)  # Halves round away from 0.
        total = total + negative + _ONE**2 // 2
        return total.apply(None, "arith.shrsi", None, 20).to(image.dtype)

    return compute(shape, tables, interpolated)


def _pixel(image: Tensor, row: Scalar, column: Scalar) -> Scalar:
    y, x = (arith.index_cast(ir.IndexType.get(), each.value) for each in (row, column))
    place = [linalg.IndexOp(0).result, y, x, linalg.IndexOp(3).result]
    return Scalar(tensor.extract(image.data, place), image.dtype)


def _nearest(old: int, new: int, layer: Operator) -> NDArray[np.int32]:
    corners = int(layer.options.get("AlignCorners", 0) and new > 1)
    scale = np.float32(old - corners) / np.float32(new - corners)
    centre = np.float32(0.5 if layer.options.get("HalfPixelCenters") else 0)
    position = ((np.arange(new, dtype=np.float32) + centre) * scale).astype(np.float64)
    rounding = 0.5 if layer.options.get("AlignCorners") else 0
    return np.asarray(np.clip(np.floor(position + rounding), 0, old - 1), np.int32)


def _neighbours(old: int, new: int, layer: Operator, bits: int) -> list[NDArray[Any]]:
    """For each new pixel: the old one before it, its weight, the one after it, and its weight."""
    corners = int(layer.options.get("AlignCorners", 0) and new > 1)
    step = (_ONE * (old - corners) + (new - corners) // 2) // (new - corners)
    position = np.arange(new) * step
    if layer.options.get("HalfPixelCenters"):
        position += step // 2 - _ONE // 2
    before = np.clip(position // _ONE, 0, old - 1)
    after = np.clip(-(-position // _ONE), 0, old - 1)
    share = position - before * _ONE
    return [table.astype(f"int{bits}") for table in (before, _ONE - share, after, share)]

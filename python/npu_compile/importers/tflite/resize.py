"""The RESIZE operators on NHWC images, with TensorFlow Lite Micro's coordinates and rounding."""

from functools import reduce
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch_mlir import ir
from torch_mlir.dialects import arith, linalg, tensor

from npu_compile.importers.tflite.build import constant, parallel, tosa_constant
from npu_compile.importers.tflite.model import Layer

_ONE = 1 << 10  # bilinear coordinates and weights have 10 fractional bits
_AXES = (1, 2)


def resize_nearest(image: ir.Value, result: ir.Type, layer: Layer) -> ir.Value:
    sizes = [(image.type.shape[axis], result.shape[axis]) for axis in _AXES]
    sources = [_nearest(old, new, layer) for old, new in sizes]
    repeats = [np.repeat(np.arange(old), new // old) for old, new in sizes]
    if all(map(np.array_equal, sources, repeats)):  # a broadcast, which needs no look-up
        batch, rows, columns, channels = image.type.shape
        shape = [
            batch,
            rows,
            result.shape[1] // rows,
            columns,
            result.shape[2] // columns,
            channels,
        ]
        repeated = parallel(shape, result.element_type, [(image, (0, 1, 3, 5))], lambda x: x)
        return tensor.collapse_shape(result, repeated, [[0], [1, 2], [3, 4], [5]])
    tables = [(tosa_constant(source), (axis,)) for source, axis in zip(sources, _AXES)]
    return parallel(result.shape, result.element_type, tables, lambda y, x: _pixel(image, y, x))


def resize_bilinear(image: ir.Value, result: ir.Type, layer: Layer) -> ir.Value:
    wide = ir.IntegerType.get_signless(4 * result.element_type.width)
    tables = [
        (tosa_constant(table), (axis,))
        for axis in _AXES
        for table in _neighbours(image.type.shape[axis], result.shape[axis], layer, wide.width)
    ]

    def interpolated(*taps: ir.Value) -> ir.Value:
        rows, columns = (taps[0:2], taps[2:4]), (taps[4:6], taps[6:8])
        terms = (
            arith.muli(arith.extsi(wide, _pixel(image, y, x)), arith.muli(y_weight, x_weight))
            for (y, y_weight), (x, x_weight) in product(rows, columns)
        )
        total = reduce(arith.addi, terms)
        negative = arith.shrsi(total, constant(wide, wide.width - 1))  # halves round away from 0
        total = arith.addi(arith.addi(total, negative), constant(wide, _ONE**2 // 2))
        return arith.trunci(result.element_type, arith.shrsi(total, constant(wide, 20)))

    return parallel(result.shape, result.element_type, tables, interpolated)


def _pixel(image: ir.Value, row: ir.Value, column: ir.Value) -> ir.Value:
    y, x = (arith.index_cast(ir.IndexType.get(), value) for value in (row, column))
    return tensor.extract(image, [linalg.IndexOp(0).result, y, x, linalg.IndexOp(3).result])


def _nearest(old: int, new: int, layer: Layer) -> NDArray[np.int32]:
    corners = int(layer.options.get("AlignCorners", 0) and new > 1)
    scale = np.float32(old - corners) / np.float32(new - corners)
    centre = np.float32(0.5 if layer.options.get("HalfPixelCenters") else 0)
    position = ((np.arange(new, dtype=np.float32) + centre) * scale).astype(np.float64)
    rounding = 0.5 if layer.options.get("AlignCorners") else 0
    return np.asarray(np.clip(np.floor(position + rounding), 0, old - 1), np.int32)


def _neighbours(old: int, new: int, layer: Layer, bits: int) -> list[NDArray[Any]]:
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

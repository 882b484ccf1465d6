"""The real numbers that an 8-bit tensor can stand for."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from npu_compile.dialects.elements import Array
from npu_compile.importers.network import Layer
from npu_compile.importers.rewrite import Rewriter

QUANTIZE, DEQUANTIZE = "QuantizeLinear", "DequantizeLinear"
F32 = np.dtype(np.float32)


@dataclass(frozen=True)
class Grid:
    tensor: str
    dtype: np.dtype[Any]
    scale: float
    zero: int

    def nearest(self, real: float) -> int:
        limits = np.iinfo(self.dtype)
        steps = np.rint(np.float32(real) / np.float32(self.scale))
        return int(np.clip(steps + self.zero, limits.min, limits.max))

    def reals(self) -> Array:
        """What each value of the type stands for, from the lowest."""
        limits = np.iinfo(self.dtype)
        steps = np.arange(limits.min, limits.max + 1) - self.zero
        return steps.astype(F32) * np.float32(self.scale)


def grid(graph: Rewriter, tensor: str, scale: str, zero: str) -> Grid | None:
    """There is one only for bytes with one constant scale and zero point."""
    step = graph.constants.get(scale)
    origin = graph.constants.get(zero) if zero else np.zeros(1)
    if step is None or origin is None or step.size != 1 or origin.size != 1 or step.dtype != F32:
        return None
    dtype = graph.kinds[tensor].dtype
    if dtype not in (np.int8, np.uint8) or not 1e-20 < step.item() < 1e20:
        return None
    return Grid(tensor, dtype, step.item(), int(origin.item()))


def written(graph: Rewriter, layer: Layer) -> Grid | None:
    """The grid of a layer's result, if it quantises an f32."""
    if layer.meaning != QUANTIZE or graph.kinds[layer.inputs[0]].dtype != F32:
        return None
    return grid(graph, layer.outputs[0], layer.input(1), layer.input(2))


def behind(graph: Rewriter, real: str) -> Grid | None:
    """The grid from which an f32 tensor was dequantised."""
    source = graph.maker(real, DEQUANTIZE)
    if not source or graph.kinds[real].dtype != F32:
        return None
    return grid(graph, *map(source.input, range(3)))
